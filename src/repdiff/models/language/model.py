"""A language model that reads its own side of each pair of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.masks import ATTENTION_MASK
from repdiff.extraction.modes import input_type
from repdiff.extraction.names import OUTPUT
from repdiff.extraction.parts import first_tensor, parts_of
from repdiff.measures.tokens import token_losses
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.language.batching import TOKENS_AT_ONCE, collate, group_by_length
from repdiff.models.language.tokens import Tokens
from repdiff.models.language.windows import WindowPair
from repdiff.models.network import NetworkModel
from repdiff.samples.batch import Batch
from repdiff.store.blocks import Block, join_blocks

DECODER_IDS, DECODER_MASK = "decoder_input_ids", "decoder_attention_mask"
_SHORT = 7
_POSITIONS = ("max_position_embeddings", "max_seq_len")


class TokenPredictions(NamedTuple):
    """What one model made of its window of a pair.

    Attributes:
        logits: those that follow each token, if any are compared. They share the memory of their
            whole batch, so let go of them soon.
        loss, scored: the sum of the losses that count for its perplexity, and their number.
        paired_loss: the sum of the losses of the paired tokens.
    """

    pair: WindowPair
    logits: Tensor | None
    loss: float
    scored: int
    paired_loss: float


@dataclass(frozen=True, kw_only=True)
class LanguageModel(NetworkModel):
    """Its batches are lists of `WindowPair`, and its blocks' `outputs` are `TokenPredictions`.

    Attributes:
        side: 0 for the old model, and 1 for the new one.
        ids_name: the name under which the network takes the tokens that it continues.
        prepare_samples: the preprocessing that it had, by which it reads sounds or images.
        batch_size: the most texts in a pass. Without it, a pass has about a thousand tokens.
        runs_alone: its logits depend on the other texts of a pass, so each has its own.
    """

    side: int
    ids_name: str
    prepare_samples: Callable[[Any], Any]
    batch_size: int | None
    runs_alone: bool = False

    @classmethod
    def of(
        cls, network: NetworkModel, side: int, ids_name: str, batch_size: int | None
    ) -> "LanguageModel":
        """Make it of a network that has its preprocessing."""
        own = network.info.preprocessing
        assert own is not None
        given = {each.name: getattr(network, each.name) for each in fields(network) if each.init}
        given["scores"] = partial(_token_scores, ids_name)
        model = cls(
            **given,
            side=side,
            ids_name=ids_name,
            prepare_samples=own.prepare,
            batch_size=batch_size,
        )
        pairs = replace(own, prepare=model._collate_pairs, masks=None, split_by_size=False)
        return replace(model, info=replace(model.info, preprocessing=pairs))

    @property
    def config(self) -> Any:
        """That of a model from transformers, and None for any other."""
        return config_of(self)

    @property
    def has_encoder(self) -> bool:
        return self.ids_name == DECODER_IDS

    def tried_in_a_batch(self, example: Tokens) -> "LanguageModel":
        """Find out whether it `runs_alone`. Copies of one text would not show that."""
        network = self.caller.network
        if isinstance(network, Graph):
            return replace(self, runs_alone=network.most_samples == 1)
        others = np.arange(2 * len(example.ids)).reshape(2, -1) % (self.info.output_shape or ())[-1]
        batch = self.collate([example, *(replace(example, ids=ids) for ids in others)])
        with (
            self.errors(),
            self._new_extractor() as extractor,
            self.torch_modes(self.caller.device),
        ):
            return replace(self, runs_alone=extractor.plan(batch, [OUTPUT]).one_by_one)

    def forward(self, batch: Batch, layers: Sequence[str] = ()) -> Block:
        groups, blocks = self.group([self._tokens(pair) for pair in batch.inputs]), []
        for group in groups:
            pairs = [batch.inputs[at] for at in group]
            self._plan_on_short_texts(self._tokens(pairs[0]), layers)
            block = super().forward(Batch(pairs, batch.rows[group]), layers)
            assert block.outputs is not None
            for at, pair in enumerate(pairs):
                block.outputs[at] = self._predict(pair, block.outputs[at])
            blocks.append(block)
        return join_blocks(blocks, np.argsort(np.concatenate(groups)))

    def group(self, texts: Sequence[Tokens]) -> list[np.ndarray]:
        """List the places of the texts that share a pass."""
        if self.runs_alone:
            return list(group_by_length(texts, 1))
        if self.batch_size is None:
            return list(group_by_length(texts))
        return list(group_by_length(texts, self.batch_size, np.inf, np.inf))

    def collate(self, texts: Sequence[Tokens], side: str = "right") -> dict[str, Any]:
        """Make the batch in which the network reads these texts whole, and keeps no cache."""
        mask_name = DECODER_MASK if self.has_encoder else ATTENTION_MASK
        batch: dict[str, Any] = collate(texts, self.ids_name, mask_name, side)
        return batch if self.config is None else batch | {"use_cache": False}

    def logits(self, texts: Sequence[Tokens]) -> Tensor:
        """Run the texts without reading any layer. Call it within `errors` and `torch_modes`."""
        batch, caller = self.collate(texts), replace(self.caller, dtype=self.input_type)
        return _read_logits(caller.make_call(batch).run(), batch[self.ids_name])

    @cached_property
    def input_type(self) -> torch.dtype:
        return input_type(self.caller.module)

    def _plan_on_short_texts(self, text: Tokens, layers: Sequence[str]) -> None:
        """A dry run on three copies of a long text would take three times its logits' memory."""
        is_plain = self.config is None and isinstance(self.caller.network, torch.nn.Module)
        # A plain module may take only the length that the user gives it.
        if self._extractors and 3 * len(text.ids) > TOKENS_AT_ONCE and not is_plain:
            pieces = [text.take(at, at < 0) for at in np.arange(3 * _SHORT).reshape(3, -1)]
            with self.errors(), self.torch_modes(self.caller.device):
                self._extractors[-1].plan(self.collate(pieces), layers)

    def _tokens(self, pair: WindowPair) -> Tokens:
        return pair.windows[self.side].tokens

    def _collate_pairs(self, pairs: Sequence[WindowPair]) -> dict[str, Any]:
        return self.collate(list(map(self._tokens, pairs)))

    def _predict(self, pair: WindowPair, logits: Tensor) -> TokenPredictions:
        window, tokens = pair.windows[self.side], self._tokens(pair)
        with self.errors(), self.torch_modes(self.caller.device):
            losses = _losses(logits, tokens, tokens.scored | window.paired)
            loss, count = losses[tokens.scored].sum(), tokens.scored.sum()
            for other in (other for other in window.others if other.scored.any()):
                loss += _losses(self.logits([other])[0], other, other.scored).sum()
                count += other.scored.sum()
        kept = logits if len(window.compared) or len(window.last) else None
        return TokenPredictions(
            pair, kept, float(loss), int(count), float(losses[window.paired].sum())
        )


def config_of(model: NetworkModel) -> Any:
    """Return the config of a network from transformers, and None for any other."""
    config = getattr(model.caller.network, "config", None)
    return config if hasattr(config, "get_text_config") else None


def count_positions(config: Any) -> int | None:
    """Return the most tokens that a model with this config can read, if that says."""
    own = config and config.get_text_config()
    limits = (getattr(own, name, None) for name in _POSITIONS)
    return next((limit for limit in limits if limit and limit > 0), None)


def _losses(logits: Tensor, tokens: Tokens, wanted: np.ndarray) -> np.ndarray:
    losses, places = np.zeros(len(wanted)), np.flatnonzero(wanted)
    losses[places] = token_losses(logits, places - 1, tokens.ids[places])
    return losses


def _read_logits(result: Any, ids: Tensor) -> Tensor:
    """Find the logits in a network's result for these ids, and check their shape."""
    logits = first_tensor(parts_of(result).get("logits", result))
    if logits is None or logits.shape[:-1] != ids.shape or ids.max() >= logits.shape[-1]:
        raise InputError(
            f"it gives the shape {tuple(getattr(logits, 'shape', ()))} for tokens of the shape "
            f"{tuple(ids.shape)} and ids up to {int(ids.max())}. A language model must give "
            "logits, as texts × tokens × vocabulary."
        )
    return logits


def _token_scores(ids_name: str, result: Any, call: ModelCall) -> np.ndarray:
    """Make an array with the logits of each text, as views of the batch's."""
    ids = call.tensors.get(ids_name, first_tensor(call.inputs))
    assert ids is not None
    found = np.empty(call.count, object)
    for row, logits in enumerate(_read_logits(result, ids)):
        found[row] = logits
    return found
