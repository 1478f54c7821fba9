"""`repdiff compare`: measures of two or more feature files, and TD if there are labels.

The library is imported inside the functions, which keeps `repdiff --help` quick.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from string import ascii_uppercase
from typing import TYPE_CHECKING, Annotated

import typer

from repdiff.cli.flags import flag
from repdiff.errors import InputError, check_choice

if TYPE_CHECKING:
    from repdiff.comparison.files import FileComparison, HeadOptions, HeadSummary, HeldOutFiles
    from repdiff.measures.sweep import Settings
    from repdiff.samples.join import ReadOptions

_TEST_SHARE = 0.2


def compare(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="A B [C]", help="Files of features, each PATH or PATH:KEY."),
    ],
    measures: Annotated[
        str, flag("NAMES", "Joined by commas. docs/measures.md lists them.")
    ] = "cka,cca_r2",
    labels: Annotated[
        str | None, flag("FILE", "A class for each sample, or 0/1 for each label. Adds td_cls.")
    ] = None,
    groups: Annotated[
        str | None, flag("FILE", "A group for each sample, such as its patient. None is split.")
    ] = None,
    as_json: Annotated[bool, flag(None, "Print JSON, not tables.", "--json")] = False,
    options: Annotated[
        list[str] | None, flag("MEASURE.NAME=VALUE", "Can be repeated.", "--option")
    ] = None,
    seed: Annotated[int, flag(None, "Draws the test rows and the subsample.")] = 0,
    pool: Annotated[
        str,
        flag(
            "HOW", "For maps and tokens: mean, flatten, positions, cls or last. Or two: cls,mean."
        ),
    ] = "mean",
    mask: Annotated[list[str] | None, flag("FILE", "0 marks padding. One, or one each.")] = None,
    subsample: Annotated[
        int | None, flag("N", "Use N random samples for measures without labels.")
    ] = None,
    rank_tol: Annotated[
        float | None, flag("X", "Singular values up to X count as rounding noise.")
    ] = None,
    test_share: Annotated[
        float | None, flag("X", "The share of each class held out; 0.2 if not given.")
    ] = None,
    test: Annotated[list[str] | None, flag("FILE", "Test features: one for each input.")] = None,
    test_labels: Annotated[str | None, flag("FILE", "The classes of the test features.")] = None,
    test_groups: Annotated[str | None, flag("FILE", "As --groups, for test features.")] = None,
    test_mask: Annotated[list[str] | None, flag("FILE", "As --mask, for test features.")] = None,
    penalty: Annotated[
        str | None, flag("X", "The inverse penalty, or auto; 1 if not given.", "--C")
    ] = None,
    scaling: Annotated[str | None, flag("HOW", "scalar (if not given) or whiten.")] = None,
) -> None:
    """Measure how alike representations of the same samples are, and how often heads disagree.

    Rows are samples, matched by id where both files have ids, and else by
    position. Reads .npy, .npz, Zarr, .pt, .safetensors, HDF5, .mat, CSV, TSV
    and Parquet. KEY picks an array, a layer or columns.

    \b
    Examples:
      repdiff compare a.npy b.npy
      repdiff compare f.zarr:layer1 f.zarr:layer4 g.npz:pooled --json
      repdiff compare a.csv b.csv --measures gulp --option gulp.lambda=0.01
      repdiff compare a.pt b.pt --labels samples.csv:species
      repdiff compare a.npy b.npy --labels y.npy \\
          --test a2.npy --test b2.npy --test-labels y2.npy
    """
    from repdiff.cli.terminal import messages_in_flags, steps
    from repdiff.comparison.files import compare_files, count_steps

    with messages_in_flags():
        paths = _letter_inputs(inputs)
        settings, tds = _parse_measures(measures, options or (), rank_tol)
        reading = _parse_reading(paths, pool, mask, subsample, seed)
        flags = _HeadFlags(
            labels, groups, test_share, penalty, scaling, test, test_labels, test_mask, test_groups
        )
        heads = _parse_heads(flags, tds, paths, reading, rank_tol, excess=not as_json)
        if groups and not (labels or "cka_debiased" in settings):
            raise InputError(
                "--groups concerns heads and cka_debiased. Add --labels FILE, or --measures "
                "cka_debiased."
            )
        _check_exist(groups)
        with steps(count_steps(len(paths), heads)) as announce:
            found = compare_files(paths, settings, reading, heads, announce, groups)
        if as_json:
            _print_json(found)
        else:
            _print_tables(found, settings)
        _raise_failures(found)


@dataclass(frozen=True)
class _HeadFlags:
    """The flags that concern heads, as they were given."""

    labels: str | None
    groups: str | None
    share: float | None
    penalty: str | None
    scaling: str | None
    tests: Sequence[str] | None
    test_labels: str | None
    test_masks: Sequence[str] | None
    test_groups: str | None

    def given(self) -> list[str]:
        """Name those that were given, other than --labels and --groups."""
        values = {
            "--test-share": self.share,
            "--C": self.penalty,
            "--scaling": self.scaling,
            "--test": self.tests,
            "--test-labels": self.test_labels,
            "--test-mask": self.test_masks,
            "--test-groups": self.test_groups,
        }
        return [name for name, value in values.items() if value is not None]


def _letter_inputs(inputs: Sequence[str]) -> dict[str, str]:
    """Key the paths by the letters that tables show, since a file may be given twice."""
    if len(inputs) < 2:
        raise InputError("compare needs at least two files, as in: repdiff compare a.npy b.npy")
    return {f"{ascii_uppercase[i % 26]}{i // 26 or ''}": path for i, path in enumerate(inputs)}


def _parse_measures(
    measures: str, options: Sequence[str], rank_tol: float | None
) -> tuple["Settings", list[str]]:
    """Return the settings of the measures that need no labels, and the names of the others."""
    from repdiff.comparison.similarity import check_rank_tol, resolve_settings
    from repdiff.measures.registry import MEASURES, NEED_LABELS, is_entry

    names = list(dict.fromkeys(filter(None, map(str.strip, measures.split(",")))))
    if "td_sq" in names:
        raise InputError('td_sq is for regression. Use repdiff.transfer(..., task="regression").')
    for name in filterfalse(is_entry, names):
        check_choice("measure", name, [*MEASURES, *NEED_LABELS])
    plain = [name for name in names if name not in NEED_LABELS]
    given, rank_tol = _parse_options(options, plain), check_rank_tol(rank_tol)
    settings = resolve_settings(plain, given, rank_tol) if plain or not names else {}
    return settings, [name for name in names if name in NEED_LABELS]


def _parse_options(given: Sequence[str], measures: Sequence[str]) -> dict[str, dict[str, str]]:
    options: dict[str, dict[str, str]] = {}
    for item in given:
        key, equals, value = item.partition("=")
        measure, dot, name = key.rpartition(".")
        if not (equals and dot):
            raise InputError(f"--option {item!r} must have the form gulp.lambda=0.01.")
        if measure not in measures:
            raise InputError(f"--option {item!r} is for none of the --measures without labels.")
        options.setdefault(measure, {})[name] = value
    return options


def _parse_reading(
    paths: Mapping[str, str],
    pool: str,
    masks: Sequence[str] | None,
    subsample: int | None,
    seed: int,
) -> "ReadOptions":
    from repdiff.readers.pooling import POOLS
    from repdiff.samples.join import ReadOptions

    pools = _one_each("--pool", [how.strip() for how in pool.split(",")], paths)
    for how in pools.values():
        check_choice("--pool", how, POOLS)
    _check_exist(*paths.values(), *(masks or ()))
    return ReadOptions(pools, _one_each("--mask", masks, paths), subsample, seed)


def _parse_heads(
    flags: _HeadFlags,
    tds: Sequence[str],
    paths: Mapping[str, str],
    reading: "ReadOptions",
    rank_tol: float | None,
    *,
    excess: bool,
) -> "HeadOptions | None":
    from repdiff.comparison.files import HeadOptions
    from repdiff.measures.heads import Head

    if flags.labels is None:
        if asked := [*tds, *flags.given()]:
            raise InputError(f"{asked[0]} concerns heads, which need labels. Add --labels FILE.")
        return None
    test = _parse_test_files(flags, paths, reading)
    if flags.share is not None and not 0 < flags.share < 1:
        raise InputError(f"--test-share must lie between 0 and 1, not {flags.share}.")
    _check_exist(flags.labels)
    penalty = "1" if flags.penalty is None else flags.penalty
    try:
        inverse = "auto" if penalty == "auto" else float(penalty)
    except ValueError:
        raise InputError(f"--C must be a positive number or auto, not {penalty!r}.") from None
    return HeadOptions(
        Head("classification", inverse, flags.scaling or "scalar", rank_tol, reading.seed),
        flags.labels,
        flags.groups,
        test or flags.share or _TEST_SHARE,
        list(dict.fromkeys(["td_cls", *tds])),
        excess,
    )


def _parse_test_files(
    flags: _HeadFlags, paths: Mapping[str, str], reading: "ReadOptions"
) -> "HeldOutFiles | None":
    from repdiff.comparison.files import HeldOutFiles

    tests, masks = flags.tests or (), flags.test_masks or ()
    if not (tests or flags.test_labels or masks or flags.test_groups):
        return None
    if len(tests) != len(paths) or flags.test_labels is None or flags.share is not None:
        raise InputError(
            f"To test on files, give --test {len(paths)} times, in the order of the "
            "inputs, and --test-labels, but no --test-share."
        )
    if bool(masks) != bool(reading.mask):
        raise InputError("Give both --mask and --test-mask, or neither.")
    if bool(flags.test_groups) != bool(flags.groups):
        raise InputError("Give both --groups and --test-groups, or neither.")
    _check_exist(*tests, *masks, flags.test_labels, flags.test_groups)
    return HeldOutFiles(
        dict(zip(paths, tests, strict=True)),
        flags.test_labels,
        flags.test_groups,
        replace(reading, mask=_one_each("--test-mask", masks, paths), subsample=None),
    )


def _one_each(name: str, given: Sequence[str] | None, paths: Mapping[str, str]) -> dict[str, str]:
    if not given:
        return {}
    if len(given) not in (1, len(paths)):
        raise InputError(
            f"{name} has {len(given)} values for {len(paths)} inputs. Give one, or one for each."
        )
    return {key: given[at % len(given)] for at, key in enumerate(paths)}


def _check_exist(*paths: str | None) -> None:
    """Refuse a wrong path before any file is read."""
    from repdiff.readers.location import locate

    for path in paths:
        if path is not None:
            locate(path)


def _print_json(found: "FileComparison") -> None:
    """Print one object from measure to number or, for more inputs, a list like `compare_all`'s."""
    from repdiff.cli.terminal import as_flags

    paths, values = found.paths, found.values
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


def _print_tables(found: "FileComparison", settings: "Settings") -> None:
    """Print the inputs, the values, and how well each head does."""
    from repdiff.cli.terminal import print_table, printable
    from repdiff.measures.registry import is_similarity

    for key, path in found.paths.items():
        about = "unreadable"
        if key in found.shapes:
            shape = " x ".join(f"{size:,}" for size in found.shapes[key])
            about = f"{shape}, {'with' if key in found.with_ids else 'no'} ids"
        print(f"{key}  {printable(path)}  ({about})")
    names = list(dict.fromkeys(name for _, _, name in found.values))
    rows = [
        [
            name,
            f"{a}, {b}",
            "failed" if isinstance(value, str) else value,
            "higher" if is_similarity(name, settings.get(name)) else "lower",
        ]
        for (a, b, name), value in found.values.items()
    ]
    rows.sort(key=lambda row: names.index(str(row[0])))
    print_table(["measure", "pair", "value", "more alike if"], rows)
    if found.heads is not None:
        _print_heads(found.heads)


def _print_heads(heads: "HeadSummary") -> None:
    from repdiff.cli.terminal import print_table

    rows = [[key, accuracy, f"{heads.C[key]:g}"] for key, accuracy in heads.accuracy.items()]
    print_table(["head", "accuracy", "C"], rows)
    if heads.excess:
        rows = [
            [f"{a}, {b}", excess.value, f"{excess.low:.4f} to {excess.high:.4f}"]
            for (a, b), excess in heads.excess.items()
        ]
        print_table(["pair", "td_excess", "95 % interval"], rows)
    origin = "of the test files"
    if heads.share is not None:
        origin = f"held out with seed {heads.seed} and a share of {heads.share:g}"
    if heads.test_groups is not None:
        origin = f"in {heads.test_groups:,} groups {origin}"
    kind = "labels" if heads.multilabel else "classes"
    print(
        f"\nHeads: {heads.classes:,} {kind}, {heads.train_rows:,} training rows, "
        f"{heads.test_rows:,} rows {origin}.\n"
        f"td_cls is the share of those on which two heads predict different {kind}.\n"
        "td_excess is how far that goes beyond the noise floor, which the training rows cause."
    )


def _raise_failures(found: "FileComparison") -> None:
    """End as after a mistake if a value is missing, so that no script takes the rest for all."""
    errors = [value for value in found.values.values() if isinstance(value, str)]
    if errors:
        counted = f"{len(errors)} of {len(found.values)} values could not be computed."
        raise InputError("\n".join([counted, *dict.fromkeys(errors)]))
