"""The results of `repdiff compare`. Of three or more inputs, a bad one spoils only its pairs."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import combinations

from repdiff.cli.comparison_request import CompareRequest
from repdiff.cli.terminal import as_flags, print_table, printable, steps
from repdiff.comparison import tasks
from repdiff.comparison.heads import Predictions
from repdiff.comparison.intervals import excess
from repdiff.comparison.similarity import all_pairs, table_of
from repdiff.comparison.tasks import HeadOptions, Part
from repdiff.errors import InputError
from repdiff.measures import discrepancy
from repdiff.measures.registry import is_similarity
from repdiff.readers.opening import open_input
from repdiff.readers.source import Source

DISCREPANCIES = {"td_cls": discrepancy.td_cls, "td_soft": discrepancy.td_soft}
# By (a, b, measure), with text for a failure.
Values = dict[tuple[str, str, str], float | str]


@dataclass
class FileComparison:
    """What was read, measured and fitted, by the inputs' letters."""

    paths: Mapping[str, str]
    settings: Mapping[str, Mapping[str, object]]
    sources: dict[str, Source] = field(default_factory=dict)
    values: Values = field(default_factory=dict)
    fitted: dict[str, Predictions] = field(default_factory=dict)
    parts: tuple[Part, Part] | None = None


def compared(request: CompareRequest, task: HeadOptions | None, floors: bool) -> FileComparison:
    """Every value that was asked for. With two inputs, the first failure is raised."""
    result, failures = FileComparison(request.paths, request.settings), dict[str, InputError]()
    count = len(request.paths)

    def attempt(key: str, done: dict, work: Callable, *arguments: object) -> None:
        try:
            done[key] = work(*arguments)
        except InputError as error:
            if count == 2:
                raise
            failures[key] = error

    with steps(count + 1 + (0 if task is None else count + 1)) as start:
        for key, path in request.paths.items():
            start(f"Reading {path}")
            attempt(key, result.sources, open_input, path, path, "features")
        if len(result.sources) < 2:
            raise next(iter(failures.values()))
        if task is not None:
            start("Reading the labels")
            result.parts = tasks.parts(result.sources, task, request.reading)
        start("Measuring")
        result.values = _measured(failures | result.sources, request) if request.settings else {}
        if count == 2:
            for failure in (value for value in result.values.values() if isinstance(value, str)):
                raise InputError(failure)
        if task is None or result.parts is None:
            return result
        for key, source in result.sources.items():
            start(f"Fitting a head on {source.name}")
            attempt(key, result.fitted, tasks.fit, key, *result.parts, task.head, floors)
    for a, b in combinations(request.paths, 2):
        for name in dict.fromkeys(["td_cls", *request.discrepancies]):
            if cause := failures.get(a) or failures.get(b):
                result.values[a, b, name] = str(cause)
            else:
                p, q = (result.fitted[key].outputs for key in (a, b))
                result.values[a, b, name] = DISCREPANCIES[name](p, q)
    return result


def _measured(inputs: Mapping[str, object], request: CompareRequest) -> Values:
    settings, keys = request.settings, list(request.paths)
    wanted = all_pairs(keys, settings) if len(keys) > 2 else {(keys[0], keys[1]): list(settings)}
    return {
        (row.a, row.b, row.measure): row.error if isinstance(row.error, str) else float(row.value)
        for row in table_of(inputs, wanted, settings, request.reading).itertuples()
    }


def print_json(comparison: FileComparison) -> None:
    """For two inputs, one object from measure to number. For more, a list like `compare_all`'s."""
    paths, values = comparison.paths, comparison.values
    if len(paths) == 2:
        print(json.dumps({name: value for (_, _, name), value in values.items()}))
        return
    records = []
    for (a, b, name), value in values.items():
        number, error = (None, as_flags(value)) if isinstance(value, str) else (value, None)
        records.append(
            {"a": paths[a], "b": paths[b], "measure": name, "value": number, "error": error}
        )
    print(json.dumps(records, indent=2))


def print_comparison(comparison: FileComparison) -> None:
    """The inputs, the values, and how well each head does."""
    for key, path in comparison.paths.items():
        about = "unreadable"
        if source := comparison.sources.get(key):
            shape = " x ".join(f"{size:,}" for size in source.values.shape)
            about = f"{shape}, {'no' if source.ids is None else 'with'} ids"
        print(f"{key}  {printable(path)}  ({about})")
    names = list(dict.fromkeys(name for _, _, name in comparison.values))
    rows = [
        [
            name,
            f"{a}, {b}",
            "failed" if isinstance(value, str) else value,
            _alike(name, comparison.settings.get(name)),
        ]
        for (a, b, name), value in comparison.values.items()
    ]
    rows.sort(key=lambda row: names.index(str(row[0])))
    print_table(["measure", "pair", "value", "more alike if"], rows)
    if comparison.parts is not None:
        _print_heads(comparison, *comparison.parts)


def raise_failures(comparison: FileComparison) -> None:
    """End as after a mistake if a value is missing, so that no script takes the rest for all."""
    errors = [value for value in comparison.values.values() if isinstance(value, str)]
    if errors:
        counted = f"{len(errors)} of {len(comparison.values)} values could not be computed."
        raise InputError("\n".join([counted, *dict.fromkeys(errors)]))


def _alike(measure: str, options: Mapping[str, object] | None) -> str:
    return "higher" if is_similarity(measure, options) else "lower"


def _print_heads(comparison: FileComparison, train: Part, test: Part) -> None:
    fitted = comparison.fitted
    rows = [[key, head.accuracy(test.labels), f"{head.C:g}"] for key, head in fitted.items()]
    print_table(["head", "accuracy", "C"], rows)
    rows = []
    for a, b in combinations([key for key in fitted if fitted[key].halves], 2):
        found = excess(fitted[a], fitted[b], test.groups)
        rows.append([f"{a}, {b}", found.value, f"{found.low:.4f} to {found.high:.4f}"])
    if rows:
        print_table(["pair", "td_excess", "95 % interval"], rows)
    held_out = train.sources is test.sources
    origin = f"held out with seed {train.reading.seed}" if held_out else "of the test files"
    if test.groups is not None:
        origin = f"in {len(set(test.groups.tolist())):,} groups {origin}"
    several = train.labels.ndim > 1
    count = train.labels.shape[1] if several else len(set(train.labels.tolist()))
    kind = "labels" if several else "classes"
    print(
        f"\nHeads: {count:,} {kind}, {len(train.labels):,} training rows, {len(test.labels):,} "
        f"rows {origin}.\n"
        f"td_cls is the share of those on which two heads predict different {kind}.\n"
        "td_excess is how far that goes beyond the luck of the training rows."
    )
