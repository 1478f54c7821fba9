"""Where two models have read the same characters of a text, and the windows that fit both."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from repdiff.errors import InputError
from repdiff.models.language.tokens import Tokens
from repdiff.models.language.vocabularies import NO_TOKEN, SharedTokens

NOWHERE = np.empty(0, int)


@dataclass(frozen=True, eq=False)
class Window:
    """What one model reads at a time. Its perplexity is that of the tokens that are `scored`.

    Attributes:
        paired: marks the tokens that stand for characters on which the other model is scored too.
        compared: the places after which its prediction is compared with the other model's.
        last: the place of the text's last token, if that is in this window.
        others: further windows, which count only for its perplexity.
    """

    tokens: Tokens
    paired: np.ndarray
    compared: np.ndarray
    last: np.ndarray
    others: Sequence[Tokens] = ()


@dataclass(frozen=True, eq=False)
class WindowPair:
    """The old and the new model's window on one part of the sample at the place `sample`.

    Attributes:
        labels: the token that follows each compared place, by its id in the old model.
        size: how many bytes of text the paired tokens stand for, where that is needed.
        answers: the ids of what each model wrote after the prompt, if they were asked to.
    """

    sample: int
    windows: tuple[Window, Window]
    shared: SharedTokens | None = None
    labels: np.ndarray | None = None
    size: int = 0
    answers: tuple[np.ndarray, np.ndarray] | None = None


def pair_whole(old: Tokens, new: Tokens) -> WindowPair:
    """Pair two texts to try the models on, of which nothing is compared."""
    return WindowPair(0, (_only_scored(old), _only_scored(new)))


def read_alike(old: Tokens, new: Tokens, shared: SharedTokens) -> bool:
    """Check whether both models read the same tokens."""
    return np.array_equal(shared.as_new(old.ids), new.ids)


def pair_windows(
    sample: int, old: Tokens, new: Tokens, shared: SharedTokens, contexts: Sequence[int]
) -> list[WindowPair]:
    """Cut a text at the same characters for both models, so that they predict from the same text.

    A model that would cut it elsewhere by itself also reads its own windows, since its perplexity
    must not depend on the other model.
    """
    texts, matches = (old, new), _match_places(old, new, shared)
    scored = [np.append(text.scored, False)[matches[:, at] + 1] for at, text in enumerate(texts)]
    followed = scored[0] & scored[1]
    paired, pairs = _pair_tokens(texts, matches)[0], []
    spans = list(_cut(texts, matches, contexts))
    for starts, stops in spans:
        first, end = max(_count_before(matches, starts)), min(_count_before(matches, stops))
        inside = matches[first:end]
        compared = inside[followed[first:end] & (inside + 1 < stops).all(1)]
        last = inside[-1:] if starts is spans[-1][0] else inside[:0]
        windows = []
        for at, text in enumerate(texts):
            places, counted = _places_in(text, starts[at], stops[at], contexts[at])
            shift = len(places) - stops[at]
            tokens = text.take(places, text.scored[places] & counted)
            own = paired[at][places] & counted & (places <= inside[:, at].max(initial=0))
            windows.append(Window(tokens, own, compared[:, at] + shift, last[:, at] + shift))
        labels = old.ids[compared[:, 0] + 1]
        others = shared.as_old(new.ids[compared[:, 1] + 1])
        labels = np.where(shared.as_new(labels) == NO_TOKEN, others, labels)
        pairs.append(WindowPair(sample, (windows[0], windows[1]), shared, labels))
    for at, text in enumerate(texts):
        own_spans = [(a[0], b[0]) for a, b in _cut_alone(text, contexts[at])]
        if own_spans != [(a[at], b[at]) for a, b in spans]:
            pairs = _with_own_windows(pairs, at, _own_windows(text, contexts[at]))
    return pairs


def pair_unrelated(sample: int, old: Tokens, new: Tokens, contexts: Sequence[int]) -> WindowPair:
    """Score both models on the same bytes, each in its own windows, and compare no prediction."""
    texts, size = [old, new], 0
    scored = [np.zeros_like(text.scored) for text in texts]
    if old.ends is not None and new.ends is not None:
        matches = _match_ends(old, new)
        scored, whole = _pair_tokens(texts, matches)
        size = int(np.diff(old.ends[matches[:, 0]])[whole].sum())
    windows = []
    for text, own, context in zip(texts, scored, contexts, strict=True):
        first, *rest = _own_windows(replace(text, scored=own), context)
        windows.append(replace(_only_scored(first), others=rest))
    return WindowPair(sample, (windows[0], windows[1]), size=size)


def _only_scored(tokens: Tokens) -> Window:
    return Window(tokens, tokens.scored, NOWHERE, NOWHERE)


def _match_places(old: Tokens, new: Tokens, shared: SharedTokens) -> np.ndarray:
    """Return a row with a place in each text for each point at which both have read the same."""
    if read_alike(old, new, shared):
        return np.arange(len(old.ids))[:, None].repeat(2, 1)
    translated, matches, (i, j) = shared.as_new(old.ids), list[tuple[int, int]](), (0, 0)
    for a, b in _match_ends(old, new).tolist():
        # Several tokens may end at one character, as the bytes of a rare one do.
        if a > i and np.array_equal(translated[i : a + 1], new.ids[j : b + 1]):
            matches += zip(range(i, a), range(j, b), strict=True)
        matches.append((a, b))
        i, j = a + 1, b + 1
    return np.array(matches, int).reshape(-1, 2)


def _match_ends(old: Tokens, new: Tokens) -> np.ndarray:
    """Match the last token of each model that ends at each point of the text."""
    points = []
    for text in (old, new):
        if text.ends is None or text.parts is None:
            raise InputError(
                "The models read different tokens, and one does not say which characters its "
                'tokens have. Save both with one tokenizer, or use kind="embedding".'
            )
        # Both only ever rise, so their sum tells the points apart.
        points.append((text.ends + text.parts)[::-1])
    _, *places = np.intersect1d(points[0], points[1], return_indices=True)
    return np.array([len(old.ids), len(new.ids)]) - 1 - np.column_stack(places)


def _pair_tokens(
    texts: Sequence[Tokens], matches: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Mark each text's tokens in the stretches between matches on which both are wholly scored.

    Also return which stretches those are.
    """
    gaps = [np.diff(np.cumsum(~text.scored)[matches[:, at]]) for at, text in enumerate(texts)]
    whole = ~np.any(gaps, axis=0)
    stretches = (np.searchsorted(matches[:, at], range(len(x.ids))) for at, x in enumerate(texts))
    return [np.concatenate([[False], whole, [False]])[each] for each in stretches], whole


def _cut(
    texts: Sequence[Tokens], matches: np.ndarray, contexts: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield where each text's window starts and stops.

    A window begins with the last token of the one before, so that every token is predicted.
    """
    lengths, room = np.array([len(text.ids) for text in texts]), np.array(contexts)
    starts = np.zeros(len(texts), int)
    while (lengths - starts > room).any():
        later = matches[max(_count_before(matches, starts + 1)) :]
        fitting = later[: min(_count_before(later, starts + room))]
        yield starts, fitting[-1] + 1 if len(fitting) else np.minimum(starts + room, lengths)
        if not len(later):
            return
        starts = fitting[-1] if len(fitting) else later[0]
        room = np.array([n - _lead(text, n) for text, n in zip(texts, contexts, strict=True)])
    yield starts, lengths


def _count_before(matches: np.ndarray, places: np.ndarray) -> list[int]:
    """Count for each text the matches that lie before its place."""
    return list(map(bisect_left, matches.T, places))


def _cut_alone(text: Tokens, context: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return _cut([text], np.arange(len(text.ids))[:, None], [context])


def _lead(text: Tokens, context: int) -> int:
    """Many models predict badly without their BOS, so each window has it if there is room."""
    return text.lead if context >= text.lead + 2 else 0


def _places_in(text: Tokens, start: int, stop: int, context: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of a window's tokens in the text, and which of them it predicts."""
    places = np.r_[: min(start, _lead(text, context)), start:stop]
    return places, places > start


def _own_windows(text: Tokens, context: int) -> list[Tokens]:
    cuts = (_places_in(text, a[0], b[0], context) for a, b in _cut_alone(text, context))
    return [text.take(places, text.scored[places] & counted) for places, counted in cuts]


def _with_own_windows(pairs: list[WindowPair], at: int, own: list[Tokens]) -> list[WindowPair]:
    """Take one model's perplexity from its `own` windows, which go with the first pair."""
    changed: list[WindowPair] = []
    for pair in pairs:
        windows = list(pair.windows)
        tokens = replace(windows[at].tokens, scored=np.zeros_like(windows[at].paired))
        windows[at] = replace(windows[at], tokens=tokens, others=() if changed else own)
        changed.append(replace(pair, windows=(windows[0], windows[1])))
    return changed
