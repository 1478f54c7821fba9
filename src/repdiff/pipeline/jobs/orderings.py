"""The orderings that Feng et al. report on CIFAR and SVHN, each beside the measured one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd

from repdiff.datasets.registry import DATASETS
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style
from repdiff.report.summaries import as_printed, jackknife

OPPOSITE, UNCLEAR, SAME = _VERDICTS = "opposite", "unclear", "same direction"


@dataclass(frozen=True)
class Side:
    """One side of a comparison: a pair of models, or two seeds of one, on a task."""

    models: tuple[str, ...]
    task: str = "cifar10"
    recipe: str = ""

    def words(self, style: Style) -> str:
        """Name this side for a reader of the report."""
        if self.recipe:
            return style.name("recipe", self.recipe)
        models = " vs ".join(style.name("model", model) for model in self.models)
        return models if len(self.models) > 1 else f"{models} on {style.name('task', self.task)}"


@dataclass(frozen=True)
class OrderingResult:
    """A lower and a higher side with their means, and the gap between those with its interval."""

    claim: str
    sides: list[tuple[Side, float]]
    gap: tuple[float, float, float]
    verdict: str


@dataclass(frozen=True)
class Ordering:
    """The paper's claim that `measure` is lower for each of `lower` than for any of `higher`."""

    claim: str
    lower: Sequence[Side]
    higher: Sequence[Side]
    measure: str = "td_cls"

    def judge(self, study: StudyResults) -> OrderingResult | None:
        """Test the claim on its weakest pair of sides. Return None unless all were measured.

        The style does not affect the result.
        """
        rows, datasets = as_printed(study.rows), study.run["config"]["datasets"]
        values = {side: _values(rows, side, self.measure) for side in (*self.lower, *self.higher)}
        # A configuration can give these names to other images or groups of classes.
        if any(found.empty for found in values.values()) or any(
            datasets.get(name, {}).get(key) != DATASETS[name].get(key)
            for side in values
            for name, key in product((*side.models, side.task), ("source", "groups"))
        ):
            return None
        found = [
            _compare_sides(self.claim, *pair, values) for pair in product(self.lower, self.higher)
        ]
        return min(found, key=lambda own: (_VERDICTS.index(own.verdict), own.gap[0]))


def _compare_sides(
    claim: str, lower: Side, higher: Side, values: Mapping[Side, pd.Series]
) -> OrderingResult:
    gap = jackknife((values[higher] - values[lower]).reset_index())
    verdict = SAME if gap["low"] > 0 else OPPOSITE if gap["high"] < 0 else UNCLEAR
    sides = [(side, values[side].mean()) for side in (lower, higher)]
    return OrderingResult(claim, sides, (gap["mean"], gap["low"], gap["high"]), verdict)


def _values(rows: pd.DataFrame, side: Side, measure: str) -> pd.Series:
    """Return a side's values by pair of seeds, so that a difference of two sides is paired."""
    first, last = side.models[0], side.models[-1]
    own = (rows["a"].eq(first) & rows["b"].eq(last)) | (rows["a"].eq(last) & rows["b"].eq(first))
    own &= rows["measure"].eq(measure) & rows["task"].isin([side.task, ""])
    if side.recipe:
        own &= rows["recipe"] == side.recipe
    return rows[own].groupby(["seed_a", "seed_b"])["value"].mean()
