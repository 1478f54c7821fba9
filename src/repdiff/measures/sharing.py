"""Fill in the moments of many pairs from as few passes, in as cheap a precision, as is safe.

This is only a faster way to what `Pair.cross` and `Representation.moments` compute on demand.
Whatever fails or looks inaccurate here is left to them, and they then raise or use float64.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from repdiff.errors import InputError
from repdiff.measures.cka import cka, kernel_diagonal
from repdiff.measures.pair import Pair, basis_products
from repdiff.measures.representation import Representation, column_lengths, memoised
from repdiff.measures.streaming import View, on_device, stream, suits_float32
from repdiff.measures.whitening import silent_whitening
from repdiff.rows import EPS32

_CKAS = {"cka", "cka_debiased"}
_ANGLES = {"procrustes", "angular_shape"}


def share_passes(pairs: Sequence[Pair], measures: Collection[str] = ()) -> None:
    """Compute the moments of pairs with equally many rows, or only what these `measures` need."""
    asked = set(measures)
    if asked and asked <= _CKAS:
        pairs = [pair for pair in pairs if not pair.is_wide]
    pairs = [pair for pair in pairs if _readable(pair.a) and _readable(pair.b)]
    rounded = [pair for pair in pairs if _suits_float32(pair) and not on_device()]
    if len(asked) == 1 and asked <= _CKAS:
        _plain_float32(rounded, debiased="cka_debiased" in asked)
    elif asked and asked <= _ANGLES:
        pairs = [pair for pair in pairs if not (pair in rounded and _angle_alone(pair))]
    elif len(rounded) > len(_members(rounded)):
        _assign([], {x: x.view for x in _members(rounded)})
        _whitened_float32([p for p in rounded if _has_moments(p.a) and _has_moments(p.b)])
    rest = [pair for pair in pairs if "cross" not in vars(pair)]
    _assign(rest, {x: x.view for x in _members(rest)})


def _members(pairs: Iterable[Pair]) -> list[Representation]:
    return list(dict.fromkeys(x for pair in pairs for x in (pair.a, pair.b)))


def _has_moments(x: Representation) -> bool:
    return "moments" in vars(x)


def _readable(x: Representation) -> bool:
    with suppress(InputError):
        return x.view is not None
    return False


def _suits_float32(pair: Pair) -> bool:
    work = pair.n * pair.a.rows.width * pair.b.rows.width
    return not pair.is_wide and suits_float32(work, pair.a.rows, pair.b.rows)


def _assign(pairs: Sequence[Pair], views: dict[Representation, View]) -> None:
    """Make one pass over the views, and assign the moments and cross products that it yields."""
    new = [x for x in views if not _has_moments(x)]
    wanted = [(views[x], views[x]) for x in new] + [(views[p.a], views[p.b]) for p in pairs]
    if not wanted:
        return
    products = stream(wanted)
    for x in new:
        with suppress(InputError):
            x.moments = x.moments_from(products, views[x])
    for pair in pairs:
        cross = products.of.get((views[pair.a], views[pair.b]))
        if cross is not None and _has_moments(pair.a) and _has_moments(pair.b):
            pair.cross = cross / pair.a.moments.norm / pair.b.moments.norm


def _plain_float32(pairs: Sequence[Pair], debiased: bool) -> None:
    """Assign moments from float32 products. They get the strong directions right, which set CKA."""
    views = {x: View(x.rows, np.asarray(x.shift, np.float32)) for x in _members(pairs)}
    _assign(pairs, views)
    for x in filter(_has_moments, views):
        spread = x.moments.norm / np.sqrt(x.rows.count)
        drift = np.linalg.norm(x.moments.mean - views[x].shift)
        if not (1e-10 < spread < 1e10 and drift < 2 * spread):
            del x.moments
        elif debiased and 2 * np.sum(kernel_diagonal(x) ** 2) > np.sum(x.moments.gram**2):
            # Taking out so large a diagonal would cancel the digits that float32 has.
            del x.moments
            x.memo.clear()
    for pair in pairs:
        if not (_has_moments(pair.a) and _has_moments(pair.b)):
            vars(pair).pop("cross", None)


def _angle_alone(pair: Pair) -> bool:
    """Assign a pair's `best_cosine` from one product, and return whether that worked.

    The product is in float32 where that is shown to be enough.
    """
    for dtype in (np.float32, np.float64):
        a, b = (View(x.rows, np.asarray(x.shift, dtype)) for x in (pair.a, pair.b))
        found = stream([(a, b)], squares=True)
        if found.failures:
            return False
        spreads = np.sqrt([max(0, found.squares[view]) / pair.n for view in (a, b)])
        drifts = [np.linalg.norm(found.means[view]) for view in (a, b)]
        if not np.all((spreads > 1e-10) & (spreads < 1e10) & (drifts < 2 * spreads)):
            return False
        cross, rounded = found.of[a, b] / (pair.n * spreads.prod()), dtype == np.float32
        # The distance of near copies is the root of a tiny difference. The trace often shows one.
        if rounded and np.trace(cross) > 0.99:
            continue
        values = np.linalg.svdvals(cross)
        # Rounding raises singular values that are near 0, and hardly moves the others.
        noise = 4 * EPS32 * np.linalg.norm(values) / np.sqrt(len(values))
        if not rounded or (values.sum() < 0.99 and values[values < noise].sum() < 3e-8):
            pair.best_cosine = min(1.0, float(values.sum()))
            break
    return True


def _whitened_float32(pairs: Sequence[Pair]) -> None:
    """Assign cross products from float32 products of whitened rows.

    Once rows are white, those are as good in weak directions as in strong ones.
    """
    pairs = [
        pair for pair in pairs if _is_well_conditioned(pair.a) and _is_well_conditioned(pair.b)
    ]
    if not pairs:
        return
    products = stream([(_white(pair.a)[0], _white(pair.b)[0]) for pair in pairs])
    for pair in pairs:
        (first, undo_first), (second, undo_second) = _white(pair.a), _white(pair.b)
        if (first, second) in products.of:
            pair.cross = undo_first.T @ products.of.pop((first, second)) @ undo_second
            if _near_copies(pair):
                del pair.cross
                pair.memo.clear()


def _near_copies(pair: Pair) -> bool:
    """Return whether the inputs are so alike that their tiny distance needs float64."""
    d = basis_products(pair, None)
    return cka(pair) > 0.999 or np.sum(d**2) > 0.999 * min(d.shape)


def _is_well_conditioned(x: Representation) -> bool:
    lengths = column_lengths(x)
    in_range = np.all((lengths == 0) | ((lengths > 1e-20) & (lengths < 1e20)))
    # Whitening in float32 itself moves a correlation by about condition × eps / √n.
    return bool(in_range) and silent_whitening(x, None).condition < 5 * np.sqrt(x.rows.count)


@memoised
def _white(x: Representation) -> tuple[View, np.ndarray]:
    """Return a nearly white float32 view of x, and the matrix that takes it back to X / ‖X‖_F."""
    gram, identity = x.moments.gram, np.eye(x.rows.width)
    lengths = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
    root = cholesky(gram / np.outer(lengths, lengths) + 1e-8 * identity) * lengths
    # Undoing the matrix as it was rounded keeps that rounding out of the result.
    forward = np.asfortranarray(solve_triangular(root, identity) / x.moments.norm, np.float32)
    undo = solve_triangular(forward.astype(np.float64), identity) / x.moments.norm
    return View(x.rows, x.moments.mean.astype(np.float32), forward), undo
