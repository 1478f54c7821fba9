"""How much a value owes to the samples that it was measured on."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from repdiff.comparison.intervals import Interval, estimate_cka, estimate_transfer
from repdiff.comparison.similarity import check_rank_tol
from repdiff.comparison.tasks import check_triples, is_pair, open_split, open_splits
from repdiff.errors import InputError
from repdiff.measures.duplicates import find_duplicates, groups_for_cka
from repdiff.measures.heads import Head
from repdiff.measures.registry import NEED_LABELS, resolve_options
from repdiff.measures.representation import Representation
from repdiff.samples.join import ReadOptions, check_count


def interval(
    a: Any = None,
    b: Any = None,
    measure: str = "cka_debiased",
    *,
    train: Sequence[Any] | None = None,
    test: Sequence[Any] | None = None,
    versus: Any = None,
    groups: Any = None,
    level: float = 0.95,
    shuffles: int = 0,
    C: float | str = 1.0,
    ridge: float | str = 0.0,
    scaling: str = "scalar",
    pool: str | Mapping[str, str] = "mean",
    mask: Any = None,
    rank_tol: float | None = None,
    seed: int = 0,
) -> Interval:
    """A confidence interval over samples or groups, for these two representations as they are.

    Args:
        a, b: for "cka_debiased", the inputs of `compare`.
        measure: "cka_debiased", "td_cls", "td_soft" or "td_sq". Others are biased at any finite
            number of samples, or their coverage is unknown, so they have no interval.
        train, test: for a TD, the triples of `transfer`. The interval is over test inputs, for
            the heads that these training rows give.
        versus: a third representation, to test whether a is closer to b or to it. For a TD, its
            (training rows, test rows).
        groups: each row's patient, video or the like, which makes the group the unit. For a TD,
            those of the test rows, or (training groups, test groups).
        level: the confidence level.
        shuffles: how many random matchings of the rows to take a chance level from.
        C, ridge, scaling, pool, mask, rank_tol: as in `compare` and `transfer`.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(500, 6))
        >>> interval(x[:, :4], x[:, 1:5], versus=x[:, 3:]).closer
        'b'
    """
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    check_count("shuffles", shuffles, 0)
    reading = ReadOptions(pool, mask, seed=seed)
    if "positions" in (pool.values() if isinstance(pool, Mapping) else [pool]):
        raise InputError(
            "The positions of one sample are not independent, so an interval over them would be "
            'too narrow. Use pool="mean".'
        )
    if measure in NEED_LABELS:
        if train is None or test is None or a is not None or b is not None:
            raise InputError(
                f"For {measure}, pass train=(a, b, y) and test=(a, b, y), and no a, b."
            )
        kind = "regression" if measure == "td_sq" else "classification"
        check_triples(train, test)
        head = Head(kind, C, scaling, check_rank_tol(rank_tol), seed, ridge)
        both = groups if is_pair(groups) else (None, groups)
        splits = open_splits(train, test, head, pool, mask, versus, both)
        return estimate_transfer(measure, *splits, head, level, shuffles)
    if measure != "cka_debiased":
        resolve_options(measure)
        raise InputError(
            f"repdiff offers no interval for {measure}, since none is known to cover its true "
            "value. Use cka_debiased, td_cls, td_soft or td_sq. For a chance level of any "
            "measure, use compare_all(..., shuffles=200)."
        )
    for_heads = train is not None or test is not None or (C, ridge, scaling) != (1, 0, "scalar")
    if a is None or b is None or for_heads:
        raise InputError(
            "For cka_debiased, pass a and b. train, test, C, ridge and scaling are for a TD."
        )
    inputs = {"a": a, "b": b} | ({} if versus is None else {"versus": versus})
    split = open_split(inputs, reading, groups)
    if (grouping := split.data.groups) is None:
        grouping = groups_for_cka(find_duplicates(split.features))
    return estimate_cka([*map(Representation, split.features)], level, shuffles, seed, grouping)
