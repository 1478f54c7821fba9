"""The result of comparing two models, as plain data. `report` puts it into words and pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from repdiff.comparison.layers import AddedError
from repdiff.comparison.limits import Limit
from repdiff.comparison.stored_vectors import StoredVectors
from repdiff.measures.intervals import Estimate
from repdiff.outputs.examples import Example
from repdiff.outputs.kind import Note, OutputMeasure


class ChangedDecisions(NamedTuple):
    """How many of all decisions changed. `name` is what they are called, in the plural."""

    name: str
    changed: int
    total: int
    rate: Estimate


class Flips(NamedTuple):
    """How many answers were right and are now wrong, and the other way round."""

    negative: int
    positive: int


class DataSummary(NamedTuple):
    """What the models were compared on. Saved outputs without inputs have no `name`."""

    name: str | None
    samples: int
    groups: int | None
    labelled: bool


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How a new model differs from an old one.

    Attributes:
        kind: the name of the kind of output, such as "classifier".
        summary: indexed by measure, with its value and the low and high of a 95 % interval.
        layers: the columns layer_old, layer_new, measure and value.
        first_drift: the first layer of the old model that differs by more than rounding. It is None
            if there is none, and between models of different depth.
        samples: the columns id, change, old and new, and label if that is known. Changed decisions
            come first, and then the size of the change decides.
        slices: the columns slice, value, rows, disagreement, low and high. All these intervals
            hold at once, at 95 %.
        measures: what each measure of this kind means.
        flips: those of the models' own answers, or of the fitted heads'. None without labels.
        layers_paired: the layers were compared one to one, and not each with every other.
        layers_taken: for each layer of each model that ran, which tensor it is and how it was read.
        examples: the samples that changed most.
        worst_layer: the layer that adds most error, if any has drifted.
        layers_averaged: the layers whose tokens or pixels do not correspond between the models.
        stored_vectors: for embeddings, how the new ones fit among stored old ones.
        titles: the old and the new model, as the user named them.
        warnings: the messages of the `ReliabilityWarning`s that the comparison gave.
        limits: those by which the page and the JSON judge the measures.
        files_read: the user's files, which saving the comparison must not overwrite.
    """

    kind: str
    summary: pd.DataFrame
    layers: pd.DataFrame
    first_drift: str | None
    samples: pd.DataFrame
    slices: pd.DataFrame
    measures: Mapping[str, OutputMeasure]
    decisions: ChangedDecisions
    flips: Flips | None
    layers_paired: bool
    layers_taken: Sequence[Mapping[str, str]]
    examples: Sequence[Example]
    data: DataSummary
    notes: Sequence[Note]
    worst_layer: AddedError | None = None
    layers_averaged: Sequence[str] = ()
    stored_vectors: StoredVectors | None = None
    titles: tuple[str, str] = ("old", "new")
    warnings: Sequence[str] = ()
    limits: Sequence[Limit] = ()
    files_read: Sequence[Path] = ()

    def limit_outcomes(self) -> list[tuple[Limit, float, str]]:
        """List each limit with its measure's value, and with "pass" or "fail"."""
        values = self.summary["value"]
        return [(x, values[x.measure], x.outcome(values[x.measure])) for x in self.limits]
