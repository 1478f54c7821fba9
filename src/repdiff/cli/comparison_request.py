"""The flags of `repdiff compare`, checked before any file is read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse
from string import ascii_uppercase

from repdiff.comparison.similarity import checked_rank_tol, resolve_settings
from repdiff.comparison.tasks import HeadOptions
from repdiff.errors import InputError, check_choice
from repdiff.measures.heads import Head
from repdiff.measures.registry import MEASURES, NEED_LABELS, is_entry
from repdiff.readers.location import locate
from repdiff.readers.pooling import POOLS
from repdiff.samples.join import ReadOptions


class CompareRequest:
    """`paths` are keyed by the letters that tables show, since a file may be given twice."""

    def __init__(
        self,
        inputs: Sequence[str],
        measures: str,
        options: Sequence[str] | None,
        pool: str,
        masks: Sequence[str] | None,
        subsample: int | None,
        rank_tol: float | None,
        seed: int,
    ) -> None:
        if len(inputs) < 2:
            raise InputError("compare needs at least two files, as in: repdiff compare a.npy b.npy")
        self.paths = {f"{ascii_uppercase[i % 26]}{i // 26 or ''}": x for i, x in enumerate(inputs)}
        names = list(dict.fromkeys(filter(None, map(str.strip, measures.split(",")))))
        if "td_sq" in names:
            raise InputError(
                'td_sq is for regression. Use repdiff.transfer(..., task="regression").'
            )
        for name in filterfalse(is_entry, names):
            check_choice("measure", name, [*MEASURES, *NEED_LABELS])
        plain = [name for name in names if name not in NEED_LABELS]
        given = _options(options or (), plain)
        self.settings = resolve_settings(plain, given, rank_tol) if plain or not names else {}
        pools = _one_each("--pool", [how.strip() for how in pool.split(",")], self.paths)
        for how in pools.values():
            check_choice("--pool", how, POOLS)
        for path in (*inputs, *(masks or ())):
            locate(path)
        self.reading = ReadOptions(pools, _one_each("--mask", masks, self.paths), subsample, seed)
        self.discrepancies = [name for name in names if name in NEED_LABELS]
        self.rank_tol = checked_rank_tol(rank_tol)


def task_of(
    request: CompareRequest,
    labels: str | None,
    share: float | None,
    tests: Sequence[str] | None,
    test_labels: str | None,
    test_masks: Sequence[str] | None,
    penalty: str | None,
    scaling: str | None,
    groups: str | None,
    test_groups: str | None,
) -> HeadOptions | None:
    for_tests = {"--test": tests, "--test-labels": test_labels, "--test-mask": test_masks}
    for_tests["--test-groups"] = test_groups
    flags: dict[str, object] = {
        "--test-share": share,
        "--C": penalty,
        "--scaling": scaling,
        "--groups": groups,
    }
    flags |= for_tests
    if labels is None:
        asked = [*request.discrepancies, *(flag for flag in flags if flags[flag] is not None)]
        if asked:
            raise InputError(f"{asked[0]} concerns heads, which need labels. Add --labels FILE.")
        return None
    if any(for_tests.values()):
        if len(tests or ()) != len(request.paths) or test_labels is None or share is not None:
            raise InputError(
                f"To test on files, give --test {len(request.paths)} times, in the order of the "
                "inputs, and --test-labels, but no --test-share."
            )
        if bool(test_masks) != bool(request.reading.mask):
            raise InputError("Give both --mask and --test-mask, or neither.")
        if bool(test_groups) != bool(groups):
            raise InputError("Give both --groups and --test-groups, or neither.")
    if share is not None and not 0 < share < 1:
        raise InputError(f"--test-share must lie between 0 and 1, not {share}.")
    for path in filter(
        None, (labels, groups, *(tests or ()), *(test_masks or ()), test_labels, test_groups)
    ):
        locate(path)
    try:
        inverse = "auto" if penalty == "auto" else float(1 if penalty is None else penalty)
    except ValueError:
        raise InputError(f"--C must be a positive number or auto, not {penalty!r}.") from None
    reading = request.reading
    return HeadOptions(
        Head("classification", inverse, scaling or "scalar", request.rank_tol, reading.seed),
        labels,
        share or 0.2,
        dict(zip(request.paths, tests or (), strict=False)),
        test_labels,
        replace(reading, mask=_one_each("--test-mask", test_masks, request.paths), subsample=None),
        groups,
        test_groups,
    )


def _options(given: Sequence[str], measures: Sequence[str]) -> dict[str, dict[str, str]]:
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


def _one_each(flag: str, given: Sequence[str] | None, paths: Mapping[str, str]) -> dict[str, str]:
    if not given:
        return {}
    if len(given) not in (1, len(paths)):
        raise InputError(
            f"{flag} has {len(given)} values for {len(paths)} inputs. Give one, or one for each."
        )
    return {key: given[at % len(given)] for at, key in enumerate(paths)}
