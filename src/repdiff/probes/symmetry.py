"""Reading a sprite's orientation as far as its image shows it.

A square looks the same after a quarter of a turn, and an ellipse after half. So no probe can tell
the angle θ itself. It can tell the point (cos kθ, sin kθ), where k is 4, 2 or 1 by the shape.
"""

from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np
import pandas as pd

from repdiff.probes.problem import ProbeSplit, Problem, Settings, make_problem
from repdiff.readers.factors import MEAN

FACTOR = "symmetric_orientation"
_FOLDS = np.array([4, 2, 1])  # square, ellipse, heart
_SCORES, _FLAGS = ("r2", "validation_r2"), ("still_improving", "collapsed", "left_out_width")


def symmetric(
    problem: Problem, seeds: Sequence[int], settings: Settings, device: object
) -> pd.DataFrame:
    """Measure the curve of the probe `settings["family"]` for the point (cos kθ, sin kθ).

    Its R² is the mean of both coordinates'. `settings["turns"]` is the angle of the last
    orientation. Probes keep the widths that they have for all factors.
    """

    def pair(split: ProbeSplit) -> tuple[np.ndarray, np.ndarray]:
        shape, orientation = (
            split.factors[:, problem.names.index(name)] for name in ("shape", "orientation")
        )
        return split.features, on_the_circle(shape, orientation * settings["turns"])

    splits = pair(problem.train), pair(problem.validation), pair(problem.test)
    folded = replace(make_problem(*splits, ("cos", "sin")), checkpoint=problem.checkpoint)
    folded.memo.update(problem.memo)  # the features' principal axes
    widths = [each * len(problem.names) / 2 for each in settings.get("width_multipliers", ())]
    given = {**settings, "width_multipliers": widths}
    rows = resolve_name(settings["family"])(folded, seeds, given, device)

    scores = rows[rows["measure"].isin(_SCORES) & (rows["factor"] == MEAN)]
    probe = [column for column in rows if column not in ("factor", "value")]
    flags = rows[rows["measure"].isin(_FLAGS)].groupby(probe, as_index=False, sort=False)["value"]
    return pd.concat([scores, flags.max()], ignore_index=True).assign(factor=FACTOR)


def on_the_circle(shape: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Return (cos kθ, sin kθ) for angles in turns. `shape` is scaled as a target: 0, ½ or 1."""
    angle = 2 * np.pi * turns * _FOLDS[np.round(2 * shape).astype(int)]
    return np.column_stack([np.cos(angle), np.sin(angle)])
