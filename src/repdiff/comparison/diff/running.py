"""Run a diff from its request to its result."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from repdiff.comparison.compare import DEFAULT_EXAMPLES, compare_records
from repdiff.comparison.diff.planning import DiffPlan, plan_diff
from repdiff.comparison.diff.request import DiffRequest, title_of
from repdiff.comparison.privacy import require_named_slices
from repdiff.comparison.records import Record, SavedRecord
from repdiff.comparison.result import Comparison
from repdiff.comparison.streams import SavedStream, find_rows
from repdiff.errors import ReliabilityWarning, warn
from repdiff.models.model import ModelHead
from repdiff.outputs.predicted_tags import refuse_possible_maps
from repdiff.progress import progress_bar
from repdiff.readers.quoting import hiding_texts
from repdiff.samples.join import check_count


def run_diff(
    request: DiffRequest, check: Callable[[DiffPlan], None] = lambda plan: None
) -> Comparison:
    """Plan, record and compare. `check` may refuse the plan before the long work starts."""
    messages: list[str] = []
    examples = DEFAULT_EXAMPLES if request.examples is None else request.examples
    check_count("examples", examples, 0)
    if not examples and request.data is None:
        require_named_slices(request.slices)
    with TemporaryDirectory(prefix="repdiff-") as scratch, hiding_texts(not examples):
        with _collect_warnings(messages):
            plan = plan_diff(request, Path(scratch))
        check(plan)
        passes = (plan.rows or plan.samples.inputs.count or 0) * len(plan.models)
        with (
            _collect_warnings(messages),
            progress_bar("Running the models", passes, "passes") as advance,
        ):
            records = _make_records(plan, Path(scratch), advance)
            old, new = records["old"], records["new"]
            found = compare_records(
                old, new, plan.samples.finish, plan.kind, examples, plan.test_share, plan.labels
            )
    titles = title_of(request.old), title_of(request.new)
    return replace(found, notes=[*plan.notes, *found.notes], titles=titles, warnings=messages)


def _make_records(
    plan: DiffPlan, scratch: Path, advance: Callable[[int], None]
) -> dict[str, Record]:
    pool = "mean" if plan.kind.head is ModelHead.NONE else "flatten"
    records: dict[str, Record] = {side: SavedRecord(x, pool) for side, x in plan.saved.items()}
    if plan.kind.streamed:
        tags = plan.kind.head is ModelHead.POSITIONS
        if tags and not plan.models:
            refuse_possible_maps(list(plan.saved.values()), plan.samples.metadata.labels)
        for side, source in plan.saved.items():
            order = find_rows(plan.samples.inputs, source, named=False)
            records[side] = SavedStream(source, order, tags)
    if not plan.models:
        return records
    from repdiff.comparison.live_records import LiveRecord, share_batches

    with_head = plan.kind.head is not ModelHead.NONE
    batches = share_batches(plan.batches(), len(plan.models))
    for (side, model), own in zip(plan.models.items(), batches, strict=True):
        store = scratch / f"{side}.zarr"
        records[side] = LiveRecord(
            model, plan.layers[side], own, store, advance, plan.kind.reads_scores, with_head
        )
    return records


@contextmanager
def _collect_warnings(messages: list[str]) -> Iterator[None]:
    """Add each new `ReliabilityWarning` to `messages`, and pass it on once. Others just pass."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReliabilityWarning)
            yield
    finally:
        for each in caught:
            if not issubclass(each.category, ReliabilityWarning):
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
            elif str(each.message) not in messages:
                messages.append(str(each.message))
                warn(messages[-1])
