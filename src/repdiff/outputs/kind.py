"""What every kind of output provides, so that one comparison can serve them all.

A kind reduces two models' outputs to *terms*, which are arrays with a row for each sample, and
then estimates its measures from those terms. The comparison reads these of them:

    change        how much the sample's output changed, by which samples are ranked
    disagreement  how many of the sample's decisions changed
    size          how many decisions the sample has. Without this term, each has one
    old, new      each model's answer, unless the kind has its own `answers`
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from repdiff.measures import intervals
from repdiff.measures.intervals import Estimate
from repdiff.measures.predictions import Terms
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.outputs.examples import Answer, Example, previews
from repdiff.readers.scores import open_outputs
from repdiff.readers.source import Source
from repdiff.rows import Rows
from repdiff.samples.dataset import Dataset
from repdiff.samples.metadata import open_classes

# The confidence level of every interval of a comparison.
LEVEL = 0.95
Summary = dict[str, Estimate]


@dataclass(frozen=True)
class OutputMeasure:
    """A measure's meaning in a few words, its range, and which direction is the better one."""

    meaning: str
    bounds: tuple[float, float]
    better: Literal["higher", "lower"] | None
    needs_labels: bool = False


class Note(NamedTuple):
    """A choice that was made for the user. `report.verdict` has the words for each `topic`."""

    topic: str
    subjects: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Targets:
    """The samples' labels, in the form that a kind's `terms` takes.

    Attributes:
        class_names: names that the labels lend to outputs which have none.
    """

    values: np.ndarray
    class_names: list[str] | None = None
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, eq=False)
class AlignedOutputs:
    """Two models' outputs in one form.

    Attributes:
        alike: the models gave them in one form.
        decided: they are only the numbers of classes, so no layer is compared.
    """

    old: Rows
    new: Rows
    alike: bool = True
    notes: tuple[Note, ...] = ()
    decided: bool = False


@dataclass(frozen=True, eq=False)
class Answers:
    """Each sample's answers and any label as a reader is shown them, and the slices they imply.

    Attributes:
        reveal_inputs: they are tokens or texts, from which the inputs could be read.
        columns: any further columns for the table of samples.
    """

    old: Any
    new: Any
    label: Any = None
    slices: Mapping[str, pd.Categorical] = field(default_factory=dict)
    reveal_inputs: bool = False
    columns: Mapping[str, Any] = field(default_factory=dict)


class StreamedLayer(NamedTuple):
    """Streamed outputs as a layer: each model's rows in one form, and their relative change.

    They are `decided` if a side has only predicted classes, and then no layer is compared.
    """

    old: np.ndarray
    new: np.ndarray
    change: float
    decided: bool = False


class OutputKind(ABC):
    """How the outputs of one old and one new model are compared.

    A subclass sets `measures`, and defines `terms` and `summarise`. The rest has defaults. Its
    constructor refuses models whose outputs do not match, before they run on the data.

    Attributes:
        measures: all that its summary can have, in the order in which they are shown.
        decisions: what its decisions are called, in the plural.
        head: what models compute on top of their features. With `NONE` the outputs are features,
            and the comparison adds their CKA and, given labels, the measures of fitted heads.
        heads_read: the other heads whose outputs it can compare, if the user asks for it.
        reads_scores: its outputs are logits or probabilities, so `scores=` applies to them.
        streamed: its outputs are too large to store. `terms` then gets each batch's
            `Block.outputs` in place of the `Rows` of all samples, and adds `largest_change`, the
            largest change within each sample. Unless `output` is a layer of its own, as a language
            model's last state is, `measure_output` stands in for it.
    """

    measures: ClassVar[Mapping[str, OutputMeasure]]
    decisions: ClassVar[str] = "decisions"
    head: ClassVar[ModelHead] = ModelHead.CLASSES
    heads_read: ClassVar[tuple[ModelHead, ...]] = ()
    reads_scores: ClassVar[bool] = False
    streamed: ClassVar[bool] = False

    def __init__(self, old: ModelInfo, new: ModelInfo) -> None:
        self.old, self.new = old, new

    @abstractmethod
    def terms(self, old: Any, new: Any, targets: Targets | None) -> Terms:
        """Reduce both models' outputs to a row for each sample."""

    @abstractmethod
    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        """Estimate the measures. `groups` numbers each sample's group from 0."""

    def lacking(self) -> Collection[str]:
        """Name the `measures` that these two models cannot have, as far as they declare it."""
        return ()

    @classmethod
    def takes_labels(cls) -> bool:
        return any(measure.needs_labels for measure in cls.measures.values())

    @classmethod  # noqa: B027
    def check_request(cls, *, saved: bool, labelled: bool) -> None:
        """Refuse saved outputs or labels that this kind cannot use, before any model is loaded."""

    @classmethod
    def open_saved(cls, given: Any, name: str) -> Source:
        """Open outputs that were saved, in a file or in memory."""
        return open_outputs(given, name)

    def check_saved(self, side: str, source: Source) -> None:  # noqa: B027
        """Refuse the values of the "old" or "new" side, before the other side's model runs."""

    def check_folders(self, folders: np.ndarray) -> None:  # noqa: B027
        """Refuse outputs whose order the data's own classes, one for each sample, leave open."""

    def check_count(self, samples: int) -> None:  # noqa: B027
        """Refuse too few or too many samples."""

    def open_labels(self, given: Any, count: int | None) -> Source:
        """Open the user's labels for `count` samples. `read_labels` gets their values.

        They are one class for each sample. A kind with other labels calls `open_label_values`,
        which leaves them as they are, and names their `columns`.
        """
        return open_classes(given, "labels", count)

    def read_labels(self, name: str, labels: np.ndarray, *, from_data: bool = False) -> Targets:
        """Turn labels into targets, or refuse them. They are the user's, or else `from_data`."""
        return Targets(labels)

    def labels_in_batch(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the labels that came with inputs of this `shape`, if they are of this kind.

        One class for each sample is found without this.
        """
        return None

    def conclude(self, terms: Terms) -> Terms:
        """Add those terms of streamed outputs that depend on all rows, and join a sample's rows."""
        return terms

    def measure_output(self, terms: Terms) -> StreamedLayer | None:
        """Describe streamed outputs as a layer."""
        return None

    @property
    def reorders(self) -> bool:
        """Whether the two models list their outputs in different orders."""
        return False

    def align(self, old: Rows, new: Rows) -> AlignedOutputs:
        """Bring stored outputs into the form that `terms` takes."""
        return AlignedOutputs(old, new)

    def stream_terms(self, *outputs: Any) -> Terms:
        """Give any terms that a kind which is not `streamed` takes from each batch's `outputs`."""
        return {}

    def change_rate(self, terms: Terms, groups: np.ndarray | None) -> Estimate:
        """Estimate the share of decisions that changed."""
        units = units_of(terms, groups)
        return intervals.share(terms["disagreement"], LEVEL, units, terms.get("size"))

    def answers(self, terms: Terms, targets: Targets | None, data: Dataset) -> Answers:
        """Say what each model answered for each sample."""
        return Answers(terms["old"], terms["new"], None if targets is None else targets.values)

    def example(self, terms: Terms, answers: Answers, data: Dataset, place: int) -> Example:
        """Describe the sample at one place of the data, for the terminal and the page."""
        (sample,) = previews(data, [place])
        label = None if answers.label is None else answers.label[place]
        return Example(sample, Answer(answers.old[place]), Answer(answers.new[place]), label)


def units_of(terms: Terms, groups: np.ndarray | None) -> np.ndarray | None:
    """Return the groups of an interval. A sample with several decisions is a group by itself."""
    return np.arange(len(terms["size"])) if groups is None and "size" in terms else groups


def join_terms(batches: list[Terms]) -> Terms:
    """Concatenate the terms of consecutive batches."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
