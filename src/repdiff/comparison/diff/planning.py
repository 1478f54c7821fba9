"""Open what was given, and refuse every mistake that can be seen before the long work starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.comparison.diff.kinds import choose_kind, note_what_is_left_out
from repdiff.comparison.diff.request import DiffRequest, DiffSamples, open_samples, title_of
from repdiff.comparison.heads import TEST_SHARE, check_test_share, split_for_heads
from repdiff.comparison.records import describe_saved_outputs
from repdiff.comparison.streams import LabelFeed, find_rows
from repdiff.errors import InputError, check_choice
from repdiff.models.layers import choose_layers
from repdiff.models.loading import resolve_model
from repdiff.models.model import Model, ModelHead, ModelInfo
from repdiff.models.naming import is_downloaded, names_saved_outputs, parse_model
from repdiff.models.own_code import refuse_different_code
from repdiff.models.pixel_ranges import parse_pixels
from repdiff.models.spec import ResolvedModel
from repdiff.outputs.classifier import ClassifierKind
from repdiff.outputs.kind import Note, OutputKind, OutputMeasure
from repdiff.outputs.registry import KINDS
from repdiff.outputs.scales import SCORES
from repdiff.readers.paired_columns import refuse_shared_strays
from repdiff.readers.source import Source
from repdiff.samples.batch import Batch
from repdiff.samples.dataset import Dataset
from repdiff.samples.frames import may_name_columns

_FOR_MODELS_THAT_RUN = (
    "layers",
    "device",
    "batch_size",
    "image_size",
    "mean",
    "std",
    "pixels",
    "output",
)


@dataclass(frozen=True)
class DiffPlan:
    """All that is decided before the long work. Each side is in `saved`, or else in `models`.

    Attributes:
        layers: the layers to compare, of each of the `models`.
        batches: reads the samples as the models take them.
        rows: how many rows the batches have, if a sample can have several.
        labels: those that are needed while the models run, or that come in their batches.
    """

    kind: OutputKind
    samples: DiffSamples
    saved: Mapping[str, Source]
    models: Mapping[str, Model] = field(default_factory=dict)
    layers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    batches: Callable[[], Iterator[Batch]] = lambda: iter(())
    notes: Sequence[Note] = ()
    test_share: float = TEST_SHARE
    rows: int | None = None
    labels: LabelFeed | None = None

    @property
    def measures(self) -> dict[str, OutputMeasure]:
        """The measures that the summary can have."""
        return {
            name: measure
            for name, measure in self.kind.measures.items()
            if (self.samples.have_labels or not measure.needs_labels)
            and name not in self.kind.lacking()
        }


def plan_diff(request: DiffRequest, scratch: Path) -> DiffPlan:
    """Load any models, and try them on a few samples. Downloads go into `scratch`."""
    if request.kind is not None:
        check_choice("kind", request.kind, KINDS)
    if request.test_share is not None:
        check_test_share(request.test_share)
    running = [side for side, given in request.models.items() if not names_saved_outputs(given)]
    if running and request.data is None:
        raise InputError(
            "A model needs data= to run on: a folder of images, a file of texts, a column such as "
            "reviews.csv:text, or an array."
        )

    resolve_side = cache(partial(_resolve, request, scratch=scratch))

    # The kind says how to read saved outputs. Without any, the data are checked before a download.
    @cache
    def resolve() -> tuple[dict[str, ResolvedModel], type[OutputKind]]:
        found = {side: resolve_side(side) for side in running}
        refuse_different_code([model.spec for model in found.values()], len(request.models))
        return found, choose_kind(request.kind, [model.info for model in found.values()])

    saved = {
        side: resolve()[1].open_saved(x, title_of(x) if isinstance(x, str | PathLike) else side)
        for side, x in request.models.items()
        if side not in running
    }
    columns = [
        () if is_downloaded(request.models[side]) else resolve_side(side).info.columns
        for side in (running if may_name_columns(request.data) else ())
    ]
    samples = open_samples(request, saved.values(), columns)
    resolved, kind = resolve()
    _refuse_options_for_language(request, kind)
    kind.check_request(saved=bool(saved), labelled=request.labels is not None)
    infos = {side: describe_saved_outputs(source) for side, source in saved.items()}
    if resolved:
        # Saved outputs need no torch.
        from repdiff.comparison.diff.language.loading import load_language_models
        from repdiff.comparison.diff.loading import load_for_kind

        load = load_language_models if kind.head is ModelHead.NEXT_TOKEN else load_for_kind
        loaded = load(resolved, kind, samples.inputs, request)
        outputs = loaded.kind(**_with_scores(request, loaded.kind, {**infos, **loaded.infos}))
        layers = _choose_layers(list(loaded.infos.values()), request.layers, outputs)
        plan = DiffPlan(
            outputs,
            samples,
            saved,
            loaded.models,
            dict(zip(loaded.models, layers, strict=True)),
            loaded.batches,
            [*loaded.notes, *note_what_is_left_out(loaded.kind, loaded.infos.values())],
            rows=loaded.rows,
        )
        for side, source in saved.items():
            plan.kind.check_saved(side, source)
    else:
        _refuse_options_for_running(request)
        refuse_shared_strays(*saved.values(), classes=issubclass(kind, ClassifierKind))
        plan = DiffPlan(kind(**_with_scores(request, kind, infos)), samples, saved)
    samples = samples.with_labels(request.labels, plan.kind.open_labels)
    test_share = _choose_test_share(request.test_share, plan.kind, samples)
    _check_samples(plan.kind, samples, test_share)
    left_out = [
        Note("columns_left_out", (source.name, ", ".join(source.left_out)))
        for source in saved.values()
        if source.left_out
    ]
    plan = replace(plan, samples=samples, notes=[*plan.notes, *left_out], test_share=test_share)
    return _with_label_feed(plan)


def _resolve(request: DiffRequest, side: str, scratch: Path) -> ResolvedModel:
    given = request.models[side]
    name = f"the {side} model ({title_of(given)})"
    spec = parse_model(
        given, name, image_size=request.image_size, mean=request.mean, std=request.std
    )
    pixels: dict[str, Any] = parse_pixels(request.pixels, list(request.models).index(side))
    return resolve_model(replace(spec, output=request.output, **pixels), scratch)


def _choose_layers(
    models: Sequence[ModelInfo], patterns: str | Sequence[str] | None, kind: OutputKind
) -> list[list[str]]:
    """A head with its classes in another order would look like drift. `output` stands for it."""
    layers = choose_layers(models, patterns)
    if patterns is not None or not kind.reorders:
        return layers
    heads = {name for model in models if model.outline for name in model.outline.heads}
    return [[name for name in own if name not in heads] for own in layers]


def _with_label_feed(plan: DiffPlan) -> DiffPlan:
    """Have the user's labels at hand for streamed outputs, or else look for some in each batch."""
    kind, inputs, labels = plan.kind, plan.samples.inputs, plan.samples.metadata.labels
    if labels is not None and kind.streamed:
        values = np.asanyarray(labels.values)[find_rows(inputs, labels, named=True)]
        feed = LabelFeed(kind, kind.read_labels(labels.name, values).values)
    elif labels is None and kind.takes_labels():
        feed = LabelFeed(kind)
    else:
        return plan
    second_is_input = any(model.info.required_inputs > 1 for model in plan.models.values())
    return replace(plan, labels=feed, batches=lambda: feed.watch(plan.batches(), second_is_input))


def _with_scores(
    request: DiffRequest, kind: type[OutputKind], infos: Mapping[str, ModelInfo]
) -> Mapping[str, ModelInfo]:
    """Pass on what the user says of the scores, to each side that does not say it itself."""
    if request.scores is None:
        return infos
    check_choice("scores", request.scores, SCORES)
    if not kind.reads_scores:
        raise InputError("scores= applies only to the scores of classes or labels. Remove it.")
    if request.scores == "classes" and not any(info.predicted for info in infos.values()):
        raise InputError('scores="classes" applies only to one saved column of classes. Remove it.')
    infos = {side: replace(x, scores=None) if x.scores_by_name else x for side, x in infos.items()}
    if all(info.scores not in (None, request.scores) for info in infos.values()):
        raise InputError(f"Both models declare that they give no {request.scores}. Remove scores=.")
    return {side: replace(x, scores=x.scores or request.scores) for side, x in infos.items()}


def _refuse_options_for_language(request: DiffRequest, kind: type[OutputKind]) -> None:
    for name in () if kind.head is ModelHead.NEXT_TOKEN else ("context", "generate"):
        if getattr(request, name) is not None:
            raise InputError(f'{name}= applies only to kind="language". Remove it.')


def _refuse_options_for_running(request: DiffRequest) -> None:
    for name in _FOR_MODELS_THAT_RUN:
        if getattr(request, name) is not None:
            raise InputError(
                f"{name}= applies to models that run, not to saved outputs. Remove it."
            )


def _choose_test_share(asked: float | None, kind: OutputKind, samples: DiffSamples) -> float:
    if asked is None:
        return TEST_SHARE
    # A loader shows its labels only as it runs.
    unlabelled = isinstance(samples.inputs, Dataset) and not samples.have_labels
    if kind.head is not ModelHead.NONE or unlabelled:
        raise InputError(
            "test_share= holds samples out from heads, which are fitted only on embeddings that "
            "have labels. Remove it."
        )
    return asked


def _check_samples(kind: OutputKind, samples: DiffSamples, test_share: float) -> None:
    """Refuse a number of samples, or labels, with which the comparison would fail at its end."""
    if samples.inputs.count:
        kind.check_count(samples.inputs.count)
    if isinstance(samples.inputs, Dataset) and samples.inputs.classes is not None:
        kind.check_folders(samples.inputs.classes)
    if (labels := samples.metadata.labels) is None:
        return
    if not kind.streamed:
        kind.read_labels(labels.name, np.asanyarray(labels.values))
    if kind.head is ModelHead.NONE and isinstance(samples.inputs, Dataset):
        split_for_heads(samples.finish(), test_share)
