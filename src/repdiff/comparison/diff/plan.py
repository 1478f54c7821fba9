"""What was asked for, and what has been settled before the long work starts."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from repdiff.comparison.units import number_groups
from repdiff.errors import InputError
from repdiff.outputs import decisions, embedding
from repdiff.outputs.classes import Classes
from repdiff.readers.source import Source
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.samples.metadata import Metadata

if TYPE_CHECKING:
    from repdiff.comparison.records import ComparedModel
    from repdiff.extraction.stream import BatchStream

KINDS = ("classifier", "language", "embedding")
SIDES = ("old", "new")


@dataclass(frozen=True)
class DiffRequest:
    """The arguments of `repdiff.diff`."""

    old: Any
    new: Any
    data: Any = None
    labels: Any = None
    kind: str | None = None
    groups: Any = None
    slices: Any = None
    layers: str | Sequence[str] | None = None
    rows: int | None = None
    device: str | None = None
    image_size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None

    def given(self, side: str) -> Any:
        given = getattr(self, side)
        return os.fspath(given) if isinstance(given, os.PathLike) else given

    def title(self, side: str) -> str:
        given = self.given(side)
        return given if isinstance(given, str) else type(given).__name__


@dataclass
class DiffPlan:
    """Each side is among the `saved` outputs or the `models`. `notes` say what was decided."""

    request: DiffRequest
    kind: str
    data: "Dataset | BatchStream"
    annotations: Metadata
    saved: dict[str, Source]
    models: dict[str, "ComparedModel"] = field(default_factory=dict)
    batches: Callable[[], Iterator[Batch]] = lambda: iter(())
    tokenizer: Any = None
    classes: Classes | None = None
    notes: list[str] = field(default_factory=list)

    def annotate(self, data: Dataset) -> Dataset:
        data = self.annotations.attach_to(data)
        return replace(data, groups=number_groups(data.groups))

    @property
    def measures(self) -> list[str]:
        """Those that the summary can have."""
        if self.kind == "language":
            return [*decisions.UNLABELLED, *decisions.LABELLED, "perplexity_old", "perplexity_new"]
        classes = self.data.classes if isinstance(self.data, Dataset) else None
        labelled = self.annotations.labels is not None or classes is not None
        if self.kind == "classifier":
            return [*decisions.UNLABELLED, *decisions.LABELLED * labelled]
        return [*embedding.UNLABELLED, *embedding.WITH_HEADS * labelled]


def check_kind(plan: DiffPlan) -> None:
    if not plan.kind:
        raise InputError(
            'Saved outputs and plain modules do not say what they are. Pass kind="classifier" '
            'for scores of classes, kind="embedding" for features, or kind="language" for logits '
            "of the next token."
        )
    if plan.kind == "language" and plan.saved:
        raise InputError(
            "Language models are run, since their logits are too large to save. For those that "
            'you have, give a row for each token, with kind="classifier" and the texts as groups.'
        )
