"""A sample as the tokens that one model reads, and which of them it is scored on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from repdiff.errors import InputError


class GenerationPrompt(NamedTuple):
    """Its last characters, and any end of it that the whole rendered chat does not have."""

    ending: str
    unread: str


@dataclass(frozen=True, eq=False)
class Tokens:
    """The real tokens of a text, without padding. Each array has an entry for each token.

    `ends` and `parts` say how far a model has read in terms that do not depend on its tokenizer or
    template. Both are None for token ids, and for a tokenizer that gives no offsets.

    Attributes:
        scored: the model's prediction of this token counts. That of the first never does.
        ends: how many bytes of the text, or of the assistant's turns, it has read with this token.
        parts: counts up from the tokens before a text or turn, to its own, to those that close it.
        lead: how many of the first tokens are a BOS, with which every window begins.
        per_token: the model's other inputs that have an entry for each token.
        fixed: its other inputs, such as all that an encoder reads.
        packed: its `position_ids` may start again, to part several texts. A mask would undo that.
        prompts: of a chat, the generation prompt before each of the assistant's turns.
    """

    ids: np.ndarray
    scored: np.ndarray
    ends: np.ndarray | None = None
    parts: np.ndarray | None = None
    lead: int = 0
    per_token: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    packed: bool = False
    prompts: Sequence[GenerationPrompt] = ()

    @classmethod
    def of(cls, ids: Any, **known: Any) -> "Tokens":
        """Score every token that follows another. `known` are the other attributes."""
        return cls(np.asarray(ids, np.int32), np.arange(len(ids)) > 0, **known)

    def take(self, places: np.ndarray, scored: np.ndarray) -> "Tokens":
        """Make the tokens at these places a text of their own."""
        per_token = {name: values[places] for name, values in self.per_token.items()}
        return Tokens(
            self.ids[places], scored, per_token=per_token, fixed=self.fixed, packed=self.packed
        )


def tokenize_text(tokenizer: Any, text: str) -> Tokens:
    """Tokenize with the tokenizer's own special tokens, but add no BOS to a text that has one."""
    ids, added, ends = encode(tokenizer, text, add_special_tokens=True)
    lead = int(np.cumprod(added).sum())
    if lead and np.array_equal(ids[:lead], ids[lead : 2 * lead]):
        ids, added, ends = ids[lead:], added[lead:], None if ends is None else ends[lead:]
    lead = lead or int(ids[0] == tokenizer.bos_token_id)
    if ends is None:
        return Tokens.of(ids, lead=lead)
    parts = np.cumsum(~added).clip(max=1) + (np.cumsum(~added[::-1])[::-1] == 0)
    ends = np.where(parts == 2, len(text), ends)
    return Tokens.of(ids, ends=byte_offsets(text)[ends], parts=parts.astype(np.int16), lead=lead)


def encode(
    tokenizer: Any, text: str, *, add_special_tokens: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the ids, which of them the tokenizer added, and the character at which each ends."""
    found = tokenizer(
        text,
        add_special_tokens=add_special_tokens,
        return_special_tokens_mask=True,
        verbose=False,
        **({"return_offsets_mapping": True} if getattr(tokenizer, "is_fast", False) else {}),
    )
    if not found["input_ids"]:
        raise InputError(f"its tokenizer gives no token for the text {text!r:.80}. Remove that.")
    offsets = found.get("offset_mapping")
    ends = None if offsets is None else np.maximum.accumulate([end for _, end in offsets])
    return np.array(found["input_ids"]), np.array(found["special_tokens_mask"], bool), ends


def byte_offsets(text: str) -> np.ndarray:
    """Return the length in UTF-8 of each of the text's beginnings, from the empty one on."""
    encoded = np.frombuffer(text.encode(), np.uint8)
    return np.append(np.flatnonzero(encoded >> 6 != 0b10), len(encoded)).astype(np.int32)


def skip_shared_prefix(texts: Sequence[Tokens]) -> tuple[list[Tokens], bool]:
    """Do not score the tokens with which all texts begin, and say whether any was scored before.

    They would count once for each text, though they are one prediction. Texts that are all the
    same stay as they are.
    """
    shared = texts[0].ids
    for text in texts:
        common = min(len(shared), len(text.ids))
        shared = shared[: np.cumprod(shared[:common] == text.ids[:common]).sum()]
    all_same = all(len(text.ids) == len(shared) for text in texts)
    if all_same or not any(text.scored[: len(shared)].any() for text in texts):
        return list(texts), False
    after = (np.arange(len(text.ids)) >= len(shared) for text in texts)
    return [replace(x, scored=x.scored & own) for x, own in zip(texts, after, strict=True)], True
