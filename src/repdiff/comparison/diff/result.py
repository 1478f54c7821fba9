"""What `repdiff.diff` returns, and its files."""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from repdiff.atomic import write_text
from repdiff.comparison.diff.measuring import measured
from repdiff.comparison.diff.plan import SIDES, DiffPlan, DiffRequest
from repdiff.comparison.diff.planning import planned
from repdiff.comparison.layers import ROUNDING, SIMILARITY, Drift
from repdiff.comparison.slices import hardest_hit, overall_rate, sliced
from repdiff.errors import InputError, ReliabilityWarning, warn
from repdiff.outputs.examples import SHOWN, Change
from repdiff.spreadsheets import csv_text


@dataclass(frozen=True)
class Details:
    """What only the terminal and the page show."""

    titles: dict[str, str]
    data: str
    sentences: list[str]
    notes: list[str]
    warnings: list[str]
    paired: bool
    overall: float
    gallery: list[Change]
    taken: list[dict[str, str]]


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    """How a new model differs from an old one. Printing it gives the verdict.

    Attributes:
        kind: "classifier", "language" or "embedding".
        summary: indexed by measure, with its value and the low and high of a 95 % interval.
        layers: the columns layer_old, layer_new, measure and value.
        first_drift: the first layer of the old model that differs by more than rounding. It is None
            if there is none, and between models of different depth.
        samples: the columns id, change, old and new, and label if that is known. Changed decisions
            come first, and then the size of the change decides.
        slices: the columns slice, value, rows, disagreement, low and high. All these intervals
            hold at once, at 95 %.
    """

    kind: str
    summary: pd.DataFrame
    layers: pd.DataFrame
    first_drift: str | None
    samples: pd.DataFrame
    slices: pd.DataFrame
    _details: Details = field(repr=False)

    def __repr__(self) -> str:
        return "\n".join([*self._details.sentences, *self._details.notes])

    def save(self, folder: str | os.PathLike) -> None:
        """Write diff.html, diff.json and samples.csv into a folder, which is made if need be."""
        from repdiff.report.diff_page import diff_page

        page = diff_page(
            **vars(self._details), **{k: v for k, v in vars(self).items() if k[0] != "_"}
        )
        files = {
            "samples.csv": csv_text(self.samples),
            "diff.json": as_json(self),
            "diff.html": page,
        }
        for name, text in files.items():
            write_text(checked_folder(folder) / name, text.encode(errors="replace").decode())


def as_json(found: Diff) -> str:
    """JSON has no infinity, so that is null too."""
    numbers = found.summary.astype(object).where(np.isfinite(found.summary), None)
    return json.dumps(numbers.to_dict("index"), indent=2) + "\n"


def checked_folder(given: str | os.PathLike) -> Path:
    folder = Path(given).expanduser()
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is no folder that can be written to. Choose another.")
    return folder


def difference(request: DiffRequest, check: Callable[[DiffPlan], None] = lambda plan: None) -> Diff:
    """`check` may refuse the plan before the long work starts."""
    doubts: list[str] = []
    with TemporaryDirectory(prefix="repdiff-") as scratch:
        with _noting(doubts):
            plan = planned(request, Path(scratch))
        check(plan)
        with _noting(doubts):
            return _assembled(plan, Path(scratch), doubts)


def _assembled(plan: DiffPlan, scratch: Path, doubts: list[str]) -> Diff:
    found, drift, known, layers = measured(plan, scratch)
    summary = pd.DataFrame(
        [(each.value, each.low, each.high) for each in found.summary.values()],
        pd.Index(list(found.summary), name="measure"),
        ["value", "low", "high"],
    )
    change, changed = found.samples["change"].to_numpy(), found.changed > 0
    order = np.lexsort((-change, ~changed))
    samples = found.samples.iloc[order].reset_index(drop=True)
    samples.insert(0, "id", known.ids[order])
    slices, overall = sliced(found, known.slices), overall_rate(found)
    groups = "" if known.groups is None else f" in {known.groups.max() + 1:,} groups"
    source = "" if known.reference else f"{known.name}, "
    details = Details(
        titles={side: plan.request.title(side) for side in SIDES},
        data=f"{source}{known.count:,} samples{groups}",
        sentences=[*found.verdict, _where(drift), *hardest_hit(slices, overall)],
        notes=[note[0].upper() + note[1:] for note in plan.notes],
        warnings=doubts,
        paired=drift.paired,
        overall=overall,
        gallery=found.gallery(
            [at for at in order[:SHOWN] if changed[at] or change[at] > 100 * ROUNDING]
        ),
        taken=[
            {"model": side, "layer": name, **layer.taken}
            for side in plan.models
            for name, layer in layers[side].items()
        ],
    )
    return Diff(plan.kind, summary, drift.table, drift.first, samples, slices, details)


def _where(drift: Drift) -> str:
    table = drift.table[drift.table["measure"] == SIMILARITY]
    if not drift.paired:
        old, new = (table[f"layer_{side}"].nunique() for side in SIDES)
        if min(old, new) == 1:
            return f"Only one layer of the {SIDES[new == 1]} model was read, so no drift is traced."
        return (
            f"The models differ in depth ({old} and {new} layers), so none is the first to drift."
        )
    if len(table) == 1 and table["layer_old"].iloc[0] == "output":
        return f"The outputs differ by {'no ' * (drift.first is None)}more than rounding."
    if drift.first is None:
        return f"None of the {len(table)} layers differs by more than rounding."
    place = table["layer_old"].tolist().index(drift.first) + 1
    return f"The drift begins at {drift.first}, layer {place} of {len(table)}."


@contextmanager
def _noting(doubts: list[str]) -> Iterator[None]:
    """Keep each doubt for the page, and pass it on once."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReliabilityWarning)
            yield
    finally:
        for each in caught:
            if not issubclass(each.category, ReliabilityWarning):
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
            elif str(each.message) not in doubts:
                doubts.append(str(each.message))
                warn(doubts[-1])
