"""Chats as the tokens of a model's own template, of which only the assistant's turns are scored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from repdiff.errors import InputError
from repdiff.models.language.tokens import GenerationPrompt, Tokens, byte_offsets, encode
from repdiff.samples.texts import Chat, Turn

ASSISTANT = "assistant"
# It stands in for a turn's content, to show what the template puts around that.
_MARK = "\ue000content\ue001"
_PROMPT_SHOWN = 40


class _Span(NamedTuple):
    """Where in a rendered chat the generation prompt, a turn's content and its closing lie."""

    prompt_end: int
    content_start: int
    content_end: int
    closing_end: int


def tokenize_chat(tokenizer: Any, chat: Chat) -> Tokens:
    """Score each assistant's turn, from the end of the generation prompt to its closing token."""
    text = _render(tokenizer, chat.turns)
    ids, _, chars = encode(tokenizer, text, add_special_tokens=False)
    if chars is None:
        raise InputError(
            "its tokenizer does not say which characters a token has, so the assistant's turns "
            "cannot be found. Give batches of token ids, with labels of −100 for the rest."
        )
    special = np.isin(ids, list(tokenizer.added_tokens_decoder))
    scored = np.zeros(len(ids), bool)
    ends, parts = np.zeros(len(ids), np.int32), np.zeros(len(ids), np.int16)
    prompts = []
    for at in (at for at, turn in enumerate(chat.turns) if turn.role == ASSISTANT):
        span, prompt = _locate_turn(tokenizer, chat.turns, at, text)
        prompts.append(prompt)
        first, start, end, stop = np.searchsorted(chars, span, side="right")
        # What follows the closing token, such as a line break, is not the model's to write.
        closing = end + np.flatnonzero(special[end:stop])
        stop = closing[0] + 1 if len(closing) else stop
        scored[first:stop] = True
        offsets = byte_offsets(text[span.content_start : span.content_end])
        size = len(chat.turns[at].content.encode())
        ends[start:end] += offsets[chars[start:end] - span.content_start].clip(max=size)
        ends[end:] += size
        for step in (start, end, stop):
            parts[step:] += 1
    scored[0] = False
    lead = int(ids[0] == tokenizer.bos_token_id)
    return Tokens(ids.astype(np.int32), scored, ends, parts, lead, prompts=prompts)


def tokenize_chat_prompt(tokenizer: Any, chat: Chat) -> Tokens:
    """Leave out the assistant's last turn if the chat ends with one, and prompt for it."""
    turns = chat.turns[:-1] if chat.turns[-1].role == ASSISTANT else chat.turns
    text = _render(tokenizer, turns, prompt=True)
    return Tokens.of(encode(tokenizer, text, add_special_tokens=False)[0])


def _render(tokenizer: Any, turns: Sequence[Turn], prompt: bool | None = None) -> str:
    """By default, a chat that waits for the assistant ends with the generation prompt."""
    if not tokenizer.chat_template:
        raise InputError(
            "its tokenizer has no chat template. Save one with it, or give the chats as texts."
        )
    prompt = turns[-1].role != ASSISTANT if prompt is None else prompt
    messages = [turn._asdict() for turn in turns]
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt)


def _locate_turn(
    tokenizer: Any, turns: Sequence[Turn], at: int, text: str
) -> tuple[_Span, GenerationPrompt]:
    """Some templates render a turn otherwise once others follow, so prefixes alone do not tell."""
    marked = [*turns[:at], Turn(ASSISTANT, _MARK), *turns[at + 1 :]]
    before, found, after = _render(tokenizer, marked).partition(_MARK)
    if not (found and text.endswith(after)):
        raise InputError(
            f"its chat template does not show where the turn {turns[at].content!r:.80} ends. Give "
            "batches of token ids, with labels of −100 for all but the assistant's turns."
        )
    start, end = _count_common(before, text), len(text) - len(after)
    closing = _count_common(after, _render(tokenizer, marked[: at + 1]).partition(_MARK)[2])
    prompt = _render(tokenizer, turns[:at], prompt=True) if at else before
    prompt_end = len(prompt) if text.startswith(prompt) else start
    unread = prompt[_count_common(prompt, text) :] if at else ""
    span = _Span(prompt_end, min(start, end), end, end + closing)
    return span, GenerationPrompt(prompt[-_PROMPT_SHOWN:], unread)


def _count_common(a: str, b: str) -> int:
    """Count the characters with which both texts begin."""
    if b.startswith(a):
        return len(a)
    return next(at for at in range(len(a)) if a[at] != b[at : at + 1])
