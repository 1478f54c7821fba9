"""How one language model reads the samples: its tokenizer, its special tokens and its context."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from repdiff.errors import InputError
from repdiff.extraction.masks import ATTENTION_MASK, belongs_to_decoder
from repdiff.extraction.parts import named_tensors
from repdiff.extraction.texts import are_texts
from repdiff.models.adapters.transformers_parts.saved import read_tokenizer
from repdiff.models.language.chats import ASSISTANT, tokenize_chat, tokenize_chat_prompt
from repdiff.models.language.generation import as_ids, decoder_start
from repdiff.models.language.ids import INPUT_IDS, SpecialTokens, read_ids
from repdiff.models.language.model import LanguageModel, count_positions
from repdiff.models.language.tokens import Tokens, tokenize_text
from repdiff.models.language.vocabularies import Vocabulary
from repdiff.samples.texts import Chat, Text

DEFAULT_CONTEXT = 2048


@dataclass(frozen=True)
class TokenReader:
    """Turns samples into the `Tokens` of one model.

    Attributes:
        prompts: the samples are to be continued, and not scored.
        other: the other model, which lends what this one does not declare.
        folder: where its tokenizer and settings were saved, unless it is the user's own module.
    """

    model: LanguageModel
    other: LanguageModel
    prompts: bool
    folder: Path | None

    @cached_property
    def tokenizer(self) -> Any:
        """The one by which it reads texts, or else any that was saved with it."""
        given = self.model.info.preprocessing
        if given is not None and given.tokenizer is not None:
            return given.tokenizer
        return read_tokenizer(
            self.folder or getattr(self.model.config, "name_or_path", None) or None
        )

    @cached_property
    def generation_settings(self) -> Any:
        """Its `GenerationConfig`, which an export has beside it. None if it has none."""
        own = getattr(self.model.caller.network, "generation_config", None)
        if own is not None or self.folder is None:
            return own
        file = self.folder / "generation_config.json"
        return SimpleNamespace(**json.loads(file.read_bytes())) if file.is_file() else None

    @cached_property
    def vocabulary(self) -> Vocabulary | None:
        given = self.model.info.preprocessing
        if given is None or given.tokenizer is None:
            return self.model.info.read_vocabulary()
        return given.tokenizer.get_vocab()

    def context(self, asked: int | None) -> int:
        """Return the most tokens that it reads at a time.

        The user's number may exceed the length that the tokenizer suggests, but not the positions
        that the model has.
        """
        given, config = self.model.info.preprocessing, self.model.config
        assert given is not None
        positions = count_positions(config)
        if config is None:
            positions = given.max_tokens or count_positions(self.other.config)
        elif given.tokenizer is not None and "tokenizer" not in self.model.info.borrowed:
            # A limit that is not the tokenizer's allows for positions that hold no token.
            own = given.max_tokens != given.tokenizer.model_max_length
            positions = given.max_tokens if positions and own else positions
        suggested = getattr(given.tokenizer, "model_max_length", None)
        wanted = asked or min(DEFAULT_CONTEXT, suggested or DEFAULT_CONTEXT)
        return min(wanted, positions or wanted)

    def read_text(self, text: Text) -> Tokens:
        with self.model.errors():
            if self.tokenizer is None:
                raise InputError("it has no tokenizer. Give token ids as the data.")
            if isinstance(text, Chat):
                read = tokenize_chat_prompt if self.prompts else tokenize_chat
                return read(self.tokenizer, text)
            if not isinstance(text, str):
                raise InputError("a language model reads no pairs. Give single texts, or chats.")
            return tokenize_text(self.tokenizer, text)

    def spell_again(self, text: Text) -> list[str]:
        """Give what its tokens keep of each part of the text that is scored."""
        each = (
            self.tokenizer(x, add_special_tokens=False, verbose=False) for x in scored_parts(text)
        )
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        return [decode(found["input_ids"]).strip() for found in each]

    def read_all(self, batches: Sequence[Any]) -> list[Tokens]:
        """Read all the batches of texts, chats or token ids."""
        if are_texts(batches[0]):
            return [self.read_text(text) for batch in batches for text in batch]
        with self.model.errors():
            return read_ids(self.model.caller, batches, self._special_tokens(), not self.prompts)

    def read_signals(self, batch: Any) -> Iterator[Tokens]:
        """Read a batch of sounds or images as the sources of an encoder-decoder."""
        with self.model.errors():
            prepared = self.model.prepare_samples(batch)
            takes_frames = self.model.caller.network.main_input_name == "input_features"
            if takes_frames and isinstance(prepared, torch.Tensor) and prepared.ndim == 2:
                raise InputError("tensors reach it unchanged. Give waveforms as NumPy arrays.")
            if not isinstance(prepared, Mapping):
                main = prepared[0] if isinstance(prepared, tuple | list) else prepared
                prepared = {self.model.caller.network.main_input_name: main}
            parts = named_tensors(self.model.caller.make_call(prepared).inputs)
        parts = {key: part.cpu() for key, part in parts.items() if not belongs_to_decoder(key)}
        for rows in zip(*parts.values(), strict=True):
            yield self._source(dict(zip(map(str, parts), rows, strict=True)))

    def as_prompt(self, text: Tokens) -> Tokens:
        """An encoder reads the text, and the decoder then begins anew."""
        # Positions follow from the tokens, and could not be continued by repeating the last.
        inputs = {key: x for key, x in text.per_token.items() if key != "position_ids"}
        if not self.model.has_encoder:
            return replace(text, per_token=inputs, packed=False)
        ids = torch.tensor(text.ids, dtype=torch.int64)
        source = {INPUT_IDS: ids, ATTENTION_MASK: torch.ones_like(ids), **inputs, **text.fixed}
        return self._source(source)

    def read_example(self, batch: Any, length: int) -> Tokens:
        """Read a few tokens of the first sample, to try the model on."""
        main = getattr(self.model.caller.network, "main_input_name", INPUT_IDS)
        if self.model.has_encoder and (main != INPUT_IDS or are_signals(batch)):
            if not are_signals(batch):
                raise InputError(
                    f"{self.model.info.name} takes sounds or images, and the data are texts or "
                    "whole numbers. Give waveforms from −1 to 1 (divide 16-bit ones by 32768)."
                )
            example = next(self.read_signals(next(cut_sounds([self], batch))[0]))
        else:
            if are_texts(batch):
                whole = self.read_text(batch[0])
            else:
                with self.model.errors():
                    whole = read_ids(self.model.caller, [batch], None, False)[0]
                if self.model.config is None and not self.prompts:
                    # A plain module may take only the length that the user gives it.
                    length = min(len(whole.ids), self.context(None))
            places = np.arange(length) % len(whole.ids)
            example = whole.take(places, places < 0)
            example = self.as_prompt(example) if self.prompts else example
        if not self.model.has_encoder:
            return example
        return Tokens.of(example.ids.repeat(3), fixed=example.fixed)

    def _source(self, inputs: Mapping[str, Any]) -> Tokens:
        return Tokens.of([decoder_start(self.model)], fixed=inputs)

    def _special_tokens(self) -> SpecialTokens:
        config = self.model.config or self.other.config
        sources = [self.tokenizer, config and config.get_text_config()]
        start, end, padding = (
            [x for each in sources for x in as_ids(getattr(each, f"{name}_token_id", None))]
            for name in ("bos", "eos", "pad")
        )
        appends = None if self.tokenizer is None else self.tokenizer("a")["input_ids"][-1] in end
        return SpecialTokens(start, end, padding, appends)


def scored_parts(text: Text) -> list[str]:
    """List the assistant's turns of a chat, or else the whole text, without outer spaces."""
    if isinstance(text, Chat):
        return [turn.content.strip() for turn in text.turns if turn.role == ASSISTANT]
    return [str(text).strip()]


def are_signals(batch: Any) -> bool:
    """Check for sounds or images, as opposed to texts and token ids."""
    if are_texts(batch):
        return False
    if isinstance(batch, np.ndarray):
        return batch.dtype.kind == "f" or batch.ndim > 2
    tensors = named_tensors(batch)
    return INPUT_IDS not in tensors and next(
        (x.is_floating_point() for x in tensors.values() if x.ndim > 1), True
    )


def cut_sounds(readers: Sequence[TokenReader], batch: Any) -> Iterator[tuple[Any, slice]]:
    """Yield a batch in parts that the models hear whole, each with its samples' places.

    A model that hears only one length pads with zeros itself, so any at the end can go.
    """
    are_waves = isinstance(batch, np.ndarray) and batch[0].squeeze().ndim == 1
    limits = [getattr(x.model.prepare_samples, "longest", None) for x in readers if are_waves]
    if not any(limits):
        yield batch, slice(None)
        return
    limit = min(filter(None, limits))
    for at, wave in enumerate(batch.reshape(len(batch), -1)):
        for start in range(0, max(1, len(np.trim_zeros(wave, "b"))), limit):
            part = wave[start : start + limit]
            yield part[None, : len(np.trim_zeros(part, "b")) or None], slice(at, at + 1)
