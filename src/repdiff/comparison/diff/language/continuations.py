"""Samples as prompts: both models continue them, and are scored on what the old one wrote."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from repdiff.comparison.diff.language.texts import (
    LanguagePlan,
    batch_pairs,
    describe_tokenizations,
)
from repdiff.errors import InputError
from repdiff.extraction.batches import TARGETS
from repdiff.extraction.parts import named_tensors
from repdiff.extraction.texts import are_texts
from repdiff.models.language.batching import group_by_length
from repdiff.models.language.chats import ASSISTANT
from repdiff.models.language.generation import (
    Continuation,
    GenerationRules,
    GreedyWriter,
    extend,
    settings_left_out,
)
from repdiff.models.language.reading import TokenReader, are_signals, cut_sounds
from repdiff.models.language.tokens import Tokens
from repdiff.models.language.vocabularies import NO_TOKEN, SharedTokens
from repdiff.models.language.windows import Window, WindowPair
from repdiff.outputs.kind import Note
from repdiff.outputs.language_generation import GenerationKind
from repdiff.samples.batch import Batch
from repdiff.samples.texts import Chat

# A step of generation has one token of each prompt, so more fit into it than into a whole pass.
_PROMPTS_AT_ONCE, _TOKENS_AT_ONCE, _SIGNALS_AT_ONCE = 32, 8192, 8
_EXAMPLE_TOKENS = 3


class _Prompt(NamedTuple):
    """Each model's prompt for a sample or a window of it, and how many tokens may follow."""

    sample: int
    row: int
    tokens: Sequence[Tokens]
    most: int


def plan_continuations(
    readers: Sequence[TokenReader],
    shared: SharedTokens,
    first: Any,
    batches: Iterable[Batch],
    context: int | None,
    most: int,
) -> LanguagePlan:
    """Compare up to `most` tokens after each sample. `first` is a few of the samples."""
    notes, rows = [Note("generated", (most,))], None
    writers = [
        GreedyWriter(reader.model, rules, reader.read_example(first, _EXAMPLE_TOKENS))
        for reader, rules in zip(readers, _choose_rules(readers, shared, notes), strict=True)
    ]
    notes += _check_caches(writers)
    settings = [reader.generation_settings for reader in readers]
    if None not in settings and (names := settings_left_out(*settings)):
        notes.append(Note("settings_left_out", (", ".join(names),)))
    if any(x.ndim > 1 for key, x in named_tensors(first).items() if key in TARGETS):
        notes.append(Note("labels_left_out"))
    if are_signals(first):
        groups: Iterable[list[_Prompt]] = _group_signals(readers, batches, most)
    else:
        prompts = _read_prompts(readers, shared, [x.inputs for x in batches], context, most, notes)
        groups, rows = _group_prompts(prompts, readers[0].model.batch_size), len(prompts)
    generation = _Generation(readers, writers, shared)
    return LanguagePlan(GenerationKind, partial(generation.batches, groups), notes, rows)


@dataclass(frozen=True)
class _Generation:
    readers: Sequence[TokenReader]
    writers: Sequence[GreedyWriter]
    shared: SharedTokens

    def batches(self, groups: Iterable[list[_Prompt]]) -> Iterator[Batch]:
        """Have both models continue each group of prompts, when its turn comes."""
        for group in groups:
            old, new = (
                writer.write([prompt.tokens[at] for prompt in group], group[0].most)
                for at, writer in enumerate(self.writers)
            )
            pairs = list(map(self._pair, [prompt.sample for prompt in group], old, new))
            yield from batch_pairs(self.readers[0], pairs, np.array([x.row for x in group]))

    def _pair(self, sample: int, old: Continuation, new: Continuation) -> WindowPair:
        """The new model reads the old one's answer up to any token that it does not have."""
        written = old.ids
        translated = self.shared.as_new(written)[: self.writers[1].room_after(new.prompt)]
        known = int(np.cumprod(translated != NO_TOKEN).sum())
        windows, begun = [], new.prompt
        if all(writer.detects_language for writer in self.writers):
            # The language is the old model's prediction too, so both read that one.
            begun = replace(begun, ids=begun.ids.copy())
            begun.ids[1:2] = self.shared.as_new(old.prompt.ids[1:2])
        for prompt, tokens in ((old.prompt, written), (begun, translated[:known])):
            whole, start = extend(prompt, tokens), len(prompt.ids)
            paired = whole.scored & (np.arange(len(whole.ids)) < start + known)
            compared = start - 1 + np.arange(min(known + 1, len(written)))
            windows.append(Window(whole, paired, compared, compared[:1]))
        labels = written[: known + 1]
        return WindowPair(
            sample, (windows[0], windows[1]), self.shared, labels, answers=(written, new.ids)
        )


def _check_caches(writers: Sequence[GreedyWriter]) -> list[Note]:
    """A model whose cache fails reads whole texts instead, which hides what it would write."""
    works = [writer.cache_works() for writer in writers]
    failing = [x.model.info.name for x, ok in zip(writers, works, strict=True) if ok is False]
    if failing and True in works:
        raise InputError(
            f"The cache of {failing[0]} does not give the logits of its whole pass, and that of "
            "the other model does, so it would write otherwise with generate(). Fix its cache, or "
            "remove generate= to compare the models on whole texts."
        )
    return [Note("cache_left_out", (name,)) for name in failing]


def _choose_rules(
    readers: Sequence[TokenReader], shared: SharedTokens, notes: list[Note]
) -> Iterator[GenerationRules]:
    """A model without generation settings follows the other's, or else has only its end token."""
    for own, other in (readers, readers[::-1]):
        settings = own.generation_settings
        if settings is None and shared.same_ids and other.generation_settings is not None:
            settings = other.generation_settings
            notes.append(Note("borrowed_generation", (own.model.info.name, other.model.info.name)))
        yield GenerationRules.of(own.tokenizer if settings is None else settings)


def _read_prompts(
    readers: Sequence[TokenReader],
    shared: SharedTokens,
    inputs: Sequence[Any],
    context: int | None,
    most: int,
    notes: list[Note],
) -> list[_Prompt]:
    """Read texts, chats or token ids, and add to the `notes` what was done to them."""
    texts = list(zip(*(reader.read_all(inputs) for reader in readers), strict=True))
    samples = (
        [x for batch in inputs for x in batch] if are_texts(inputs[0]) else [None] * len(texts)
    )
    limit = min(reader.context(context) for reader in readers)
    decoders = [at for at, reader in enumerate(readers) if not reader.model.has_encoder]
    prompts, long = list[_Prompt](), 0
    for sample, (given, own) in enumerate(zip(samples, texts, strict=True)):
        length = max(len(text.ids) for text in own)
        if length + bool(decoders) > limit and (decoders or isinstance(given, Chat)):
            raise InputError(
                f"Sample {sample} has {length:,} tokens, which leave no room for an answer in a "
                f"context of {limit:,}. Shorten it, or raise context= if the models allow."
            )
        long += length > limit
        for part in [own] if length <= limit else _cut_source(readers, given, own, limit):
            tokens = [reader.as_prompt(text) for reader, text in zip(readers, part, strict=True)]
            room = min(most, limit - length) if decoders else most
            prompts.append(_Prompt(sample, len(prompts), tokens, room))
    if any(isinstance(x, Chat) and x.turns[-1].role == ASSISTANT for x in samples):
        notes.append(Note("answers_left_out"))
    if short := sum(prompt.most < most for prompt in prompts):
        notes.append(Note("short_answers", (short, limit)))
    notes += [Note("windows", (long, limit))] if long else []
    notes += describe_tokenizations([x[0] for x in texts], [x[1] for x in texts], shared)
    return prompts


def _cut_source(
    readers: Sequence[TokenReader], text: Any, own: Sequence[Tokens], limit: int
) -> Iterator[Sequence[Tokens]]:
    """Cut an encoder's text into the longest parts that fit, between words where there are any."""
    if text is None:
        for start in range(0, len(own[0].ids), limit):
            places = np.arange(len(own[0].ids))[start : start + limit]
            yield [each.take(places, places < 0) for each in own]
        return

    def count_tokens(rest: str, end: int) -> int:
        return max(len(reader.tokenizer(rest[:end], verbose=False).input_ids) for reader in readers)

    while text := text.strip():
        # No tokenizer takes so many characters for a token, on average.
        ends = range(1, min(len(text), 50 * limit) + 1)
        end = max(1, bisect_right(ends, limit, key=partial(count_tokens, text)))
        if end < len(text) and (space := text.rfind(" ", 1, end + 1)) > 0:
            end = space
        yield [reader.read_text(text[:end]) for reader in readers]
        text = text[end:]


def _group_prompts(prompts: Sequence[_Prompt], batch_size: int | None) -> Iterator[list[_Prompt]]:
    for most in sorted({prompt.most for prompt in prompts}):
        alike = [prompt for prompt in prompts if prompt.most == most]
        whole = [extend(prompt.tokens[0], np.zeros(most, int)) for prompt in alike]
        tokens = _TOKENS_AT_ONCE if batch_size is None else np.inf
        for group in group_by_length(whole, batch_size or _PROMPTS_AT_ONCE, tokens, np.inf):
            yield [alike[at] for at in group]


def _group_signals(
    readers: Sequence[TokenReader], batches: Iterable[Batch], most: int
) -> Iterator[list[_Prompt]]:
    """Read sounds or images only when their turn comes, since they are large."""
    rows, size = count(), readers[0].model.batch_size or _SIGNALS_AT_ONCE
    prompts = (
        _Prompt(sample, next(rows), tokens, most)
        for batch in batches
        for inputs, places in cut_sounds(readers, batch.inputs)
        for sample, *tokens in zip(
            batch.rows[places].tolist(), *(x.read_signals(inputs) for x in readers), strict=True
        )
    )
    while part := list(islice(prompts, size)):
        yield from _group_prompts(part, size)
