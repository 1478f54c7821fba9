"""Texts, chats or token ids as the batches of windows in which two language models score them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from repdiff.errors import InputError
from repdiff.extraction.texts import are_texts
from repdiff.models.language.reading import TokenReader, scored_parts
from repdiff.models.language.tokens import Tokens, skip_shared_prefix
from repdiff.models.language.vocabularies import SharedTokens
from repdiff.models.language.windows import WindowPair, pair_unrelated, pair_windows, read_alike
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import Note, OutputKind
from repdiff.outputs.language import LanguageKind
from repdiff.outputs.language_embedding import LanguageEmbeddingKind
from repdiff.samples.batch import Batch
from repdiff.samples.texts import Chat

# So many texts are sorted by length at a time where their rows must stay in the data's order.
_IN_ORDER = 1024


class LanguagePlan(NamedTuple):
    """How two language models are compared. The inputs of each batch are a list of `WindowPair`.

    Attributes:
        rows: how many pairs all the batches have, if that is known.
    """

    kind: type[OutputKind]
    batches: Callable[[], Iterator[Batch]]
    notes: Sequence[Note]
    rows: int | None = None


def plan_texts(
    readers: Sequence[TokenReader],
    shared: SharedTokens,
    batches: Iterable[Batch],
    context: int | None,
) -> LanguagePlan:
    """Compare the predictions of each next token. A row is a window, in the order of the data."""
    inputs = [batch.inputs for batch in batches]
    (old, new), contexts, notes = _read_texts(readers, inputs, context)
    _refuse_hidden_prompts(old, new, shared)
    pairs = [
        pair
        for sample, texts in enumerate(zip(old, new, strict=True))
        for pair in pair_windows(sample, *texts, shared, contexts)
    ]
    if len({pair.sample for pair in pairs if len(pair.windows[0].compared)}) < 2:
        raise InputError(_explain_too_few(inputs))
    notes += describe_tokenizations(old, new, shared)
    differ = [not read_alike(*texts, shared) for texts in zip(old, new, strict=True)]
    notes += _describe_lost_characters(readers, inputs, differ)
    return LanguagePlan(LanguageKind, partial(batch_pairs, readers[0], pairs), notes, len(pairs))


def plan_unrelated_texts(
    readers: Sequence[TokenReader], batches: Iterable[Batch], context: int | None
) -> LanguagePlan:
    """Compare the embeddings of each text's first window, and the losses on all its bytes."""
    inputs = [batch.inputs for batch in batches]
    (old, new), contexts, notes = _read_texts(readers, inputs, context)
    pairs = [pair_unrelated(at, *x, contexts) for at, x in enumerate(zip(old, new, strict=True))]
    if any(window.others for pair in pairs for window in pair.windows):
        notes.append(Note("first_window"))

    def in_order() -> Iterator[Batch]:
        for start in range(0, len(pairs), _IN_ORDER):
            part = pairs[start : start + _IN_ORDER]
            yield Batch(part, start + np.arange(len(part)))

    if lost := _describe_lost_characters(readers, inputs):
        notes += [*lost, Note("no_bits")]
    has_bytes = not lost and sum(pair.size > 0 for pair in pairs) > 1
    return LanguagePlan(LanguageEmbeddingKind if has_bytes else EmbeddingKind, in_order, notes)


def batch_pairs(
    reader: TokenReader, pairs: Sequence[WindowPair], rows: np.ndarray | None = None
) -> Iterator[Batch]:
    """Yield the pairs that share a pass of the old model, whose logits are then held at once."""
    for group in reader.model.group([pair.windows[0].tokens for pair in pairs]):
        yield Batch([pairs[at] for at in group], group if rows is None else rows[group])


def describe_tokenizations(
    old: Sequence[Tokens], new: Sequence[Tokens], shared: SharedTokens
) -> list[Note]:
    differ = sum(not read_alike(*texts, shared) for texts in zip(old, new, strict=True))
    return [Note("tokens_differ", (differ, len(old)))] if differ else []


def _read_texts(
    readers: Sequence[TokenReader], inputs: Sequence[object], context: int | None
) -> tuple[list[list[Tokens]], list[int], list[Note]]:
    """Return each model's texts and its context, and notes on what is scored."""
    read = [skip_shared_prefix(reader.read_all(inputs)) for reader in readers]
    texts, contexts = [own for own, _ in read], [reader.context(context) for reader in readers]
    notes = [Note("chat_turns")] if _are_chats(inputs) else []
    if any(skipped for _, skipped in read):
        notes.append(Note("shared_prefix"))
    lengths = [[len(text.ids) for text in own] for own in texts]
    if long := int((np.transpose(lengths) > contexts).any(axis=1).sum()):
        notes.append(Note("windows", (long, min(contexts))))
    return texts, contexts, notes


def _refuse_hidden_prompts(
    old: Sequence[Tokens], new: Sequence[Tokens], shared: SharedTokens
) -> None:
    """The models read whole rendered chats, which need not show that their prompts differ."""
    for sample, (a, b) in enumerate(zip(old, new, strict=True)):
        for before, after in zip(a.prompts, b.prompts, strict=True):
            if before.unread != after.unread or (before != after and read_alike(a, b, shared)):
                raise InputError(
                    "The templates' generation prompts differ, and the whole chats that are scored "
                    f"do not show it. In sample {sample}, the old one ends with {before.ending!r} "
                    f"and the new one with {after.ending!r}. Fix the template, or pass generate= "
                    "to compare the answers that follow each."
                )


def _describe_lost_characters(
    readers: Sequence[TokenReader], inputs: Sequence[Any], differ: Sequence[bool] | None = None
) -> list[Note]:
    """Name each model whose tokens do not give the texts back, as where they are `<unk>`.

    With a shared vocabulary, only the texts whose tokens `differ` count, since a loss that both
    models have favours neither.
    """
    texts = [text for batch in inputs for text in batch] if are_texts(inputs[0]) else []
    lost: dict[str, list[int]] = {"old": [], "new": []}
    for sample, text in enumerate(texts):
        spelt = [x.spell_again(text) for x in readers] if differ is None or differ[sample] else []
        for side, own in zip(lost, spelt, strict=False):
            if own != scored_parts(text) and (differ is None or spelt[0] != spelt[1]):
                lost[side].append(sample)
    return [Note("lost_characters", (side, len(x), x[0])) for side, x in lost.items() if x]


def _are_chats(inputs: Sequence[object]) -> bool:
    return isinstance(inputs[0], list) and isinstance(inputs[0][0], Chat)


def _explain_too_few(inputs: Sequence[object]) -> str:
    if _are_chats(inputs):
        return (
            "Only the assistant's turns are scored, and fewer than two chats have one of their "
            "own. To compare the models' answers, pass generate=, as in generate=32."
        )
    return (
        "At least two texts need a token that is scored, after any prefix that all share. Give "
        "more or longer ones, or pass generate= to continue them."
    )
