"""Greedy generation: the argmax, with only a model's forced, suppressed and end tokens."""

import re
import sys
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.extraction.infer.variants import run_variant
from repdiff.extraction.masks import ATTENTION_MASK
from repdiff.models.adapters.exports.cache import has_cache, read_in_steps
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.language.model import DECODER_IDS, LanguageModel, count_positions
from repdiff.models.language.tokens import Tokens

# It yields the logits of each text's next token, and is sent the tokens that were chosen.
_Steps = Generator[Tensor, Tensor, None]
# Settings that do not bear on the tokens, and those by which a decoder begins as it declares.
_NO_CHOICE = re.compile(
    r"_.*|transformers_version|.*cache.*|.*compile.*|output_.*|return_dict_in_generate|.*_token_id"
    r"|alignment_heads|language|task|forced_decoder_ids|(lang|task)_to_id|is_multilingual"
)


class Continuation(NamedTuple):
    """The tokens that a model wrote, and all that its decoder had read before them."""

    prompt: Tokens
    ids: np.ndarray


@dataclass(frozen=True)
class GenerationRules:
    """What is kept of a model's generation settings. The names are those of transformers."""

    eos_token_id: Sequence[int] = ()
    forced_bos_token_id: Sequence[int] = ()
    forced_eos_token_id: Sequence[int] = ()
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()

    @classmethod
    def of(cls, settings: Any) -> "GenerationRules":
        """Read them from a `GenerationConfig`, or from a tokenizer, which has only an end token."""
        return cls(*(as_ids(getattr(settings, name, None)) for name in cls.__dataclass_fields__))

    def choose(self, logits: Tensor, prompts: Tensor, step: int, most: int) -> Tensor:
        """Choose token number `step` of `most`, after prompts of these lengths."""
        if logits.isnan().any():
            raise InputError("it gives NaN among its logits. Check its weights and precision.")
        ids = torch.arange(logits.shape[1], device=logits.device)

        def among(tokens: Sequence[int]) -> Tensor:
            return torch.isin(ids, ids.new_tensor(tokens))

        # As in transformers, a BOS is forced only after a prompt of one token, such as a decoder's.
        bos = (prompts == 1) & bool(self.forced_bos_token_id)
        begins = (bos.long() == step)[:, None] & among(self.begin_suppress_tokens)
        chosen = logits.masked_fill(begins | among(self.suppress_tokens), -torch.inf).argmax(1)
        if self.forced_bos_token_id and not step:
            chosen[bos] = min(self.forced_bos_token_id)
        if self.forced_eos_token_id and step == most - 1:
            chosen[:] = min(self.forced_eos_token_id)
        return chosen


@dataclass(frozen=True)
class GreedyWriter:
    """Continues prompts. Use it while the model is `evaluating`.

    Attributes:
        example: a short prompt, on which a decoder's cache of keys and values is tried.
    """

    model: LanguageModel
    rules: GenerationRules
    example: Tokens

    def write(self, prompts: Sequence[Tokens], most: int) -> list[Continuation]:
        """Write up to `most` tokens after each prompt, with any end token."""
        model, written = self.model, list[Tensor]()
        if len(prompts) > 1 and (model.runs_alone or _is_export_with_cache(model)):
            return [self.write([prompt], most)[0] for prompt in prompts]
        with model.errors(), model.torch_modes(model.caller.device):
            if model.has_encoder:
                prompts, steps = _start_decoder(model, prompts)
                most = min(most, self.room_after(prompts[0]))
            else:
                steps = self._steps(model, prompts)
            logits = next(steps)
            lengths = torch.tensor([len(prompt.ids) for prompt in prompts], device=logits.device)
            ends, ended = lengths.new_tensor(self.rules.eos_token_id), lengths < 0
            for step in range(most):
                written.append(self.rules.choose(logits, lengths, step, most))
                ended |= torch.isin(written[-1], ends)
                if ended.all() or step == most - 1:
                    break
                logits = steps.send(written[-1])
        rows = torch.stack(written, 1).cpu().numpy()
        before_end = (np.isin(rows, self.rules.eos_token_id).cumsum(1) == 0).sum(1)
        return [
            Continuation(x, row[: n + 1])
            for x, row, n in zip(prompts, rows, before_end, strict=True)
        ]

    def cache_works(self) -> bool | None:
        """Try a decoder's cache on one prompt. None if it has none, or always writes through it."""
        model = self.model
        if model.has_encoder or not self._has_cache:
            return None
        with model.evaluating(), model.errors(), model.torch_modes(model.caller.device):
            return self._steps is not _whole_steps or self._agrees([self.example])

    def room_after(self, prompt: Tokens) -> int:
        """Count the tokens that a decoder with an encoder has positions for after this prompt."""
        return (self._decoder_positions or sys.maxsize) - len(prompt.ids)

    @cached_property
    def detects_language(self) -> bool:
        """Whether its decoder's second token is the language that it hears, as Whisper's may be."""
        settings = getattr(self.model.caller.network, "generation_config", None)
        if not hasattr(settings, "lang_to_id") or getattr(settings, "language", None):
            return False
        lists = (getattr(x, "forced_decoder_ids", None) for x in (settings, self.model.config))
        forced = dict(next(filter(None, lists), ()))
        return bool(getattr(settings, "task", None)) or forced.get(1) is None

    @cached_property
    def _decoder_positions(self) -> int | None:
        config = self.model.config.get_text_config(decoder=True) if self.model.has_encoder else None
        return getattr(config, "max_target_positions", None) or count_positions(config)

    @cached_property
    def _steps(self) -> Callable[[LanguageModel, Sequence[Tokens]], _Steps]:
        """Use a cache only if it gives the model's own logits, even with padding on the left."""
        model, example = self.model, self.example
        if _is_export_with_cache(model) and not example.fixed:
            return _export_steps
        prompts = [example, extend(example, example.ids[-1:].repeat(2))][: 2 - model.runs_alone]
        return _decoder_steps if self._has_cache and self._agrees(prompts) else _whole_steps

    @property
    def _has_cache(self) -> bool:
        return bool(_name_of_cache(self.model)) and not (
            self.example.per_token or self.example.fixed
        )

    def _agrees(self, prompts: Sequence[Tokens]) -> bool:
        """Check that a step through the cache gives the logits of a whole pass."""
        model, example = self.model, self.example

        def second_step(steps: _Steps) -> Tensor:
            chosen = torch.full((len(prompts),), int(example.ids[-1]), device=next(steps).device)
            return steps.send(chosen).float()

        right = second_step(_whole_steps(model, prompts))
        cached = run_variant(lambda: second_step(_decoder_steps(model, prompts)))
        rounding = max(1e-3, 8 * torch.finfo(model.input_type).eps)
        if cached is None:
            return False
        # Logits that depend on the batch also depend on how many tokens are read at once.
        return model.runs_alone or bool((cached - right).norm() <= rounding * right.norm())


def settings_left_out(old: Any, new: Any) -> list[str]:
    """Name the generation settings in which two models differ, and which are not followed."""
    kept = GenerationRules.__dataclass_fields__
    a, b = (
        {name: x for name, x in vars(each).items() if x and not _NO_CHOICE.fullmatch(name)}
        for each in (old, new)
    )
    return sorted(name for name in {*a, *b} - {*kept} if a.get(name) != b.get(name))


def as_ids(declared: Any) -> list[int]:
    """Settings name a token by None, by its id, or by a list of ids."""
    return [] if declared is None else np.ravel(declared).astype(int).tolist()


def extend(prompt: Tokens, written: np.ndarray) -> Tokens:
    """Append tokens to a prompt, and score only those. Other inputs go on as they ended."""
    places = np.arange(len(prompt.ids) + len(written))
    longer = prompt.take(places.clip(max=len(prompt.ids) - 1), places >= len(prompt.ids))
    return replace(longer, ids=np.concatenate([prompt.ids, written]))


def decoder_start(model: LanguageModel) -> int:
    """Return the first token of an encoder-decoder's decoder, as transformers chooses it."""
    settings = getattr(model.caller.network, "generation_config", None), model.config
    names = ("decoder_start_token_id", "bos_token_id")
    ids = [x for name in names for each in settings for x in as_ids(getattr(each, name, None))]
    if not ids:
        raise InputError(
            f"{model.info.name} does not say with which token its decoder begins. Set "
            'decoder_start_token_id in its config, or compare its encoder with kind="embedding".'
        )
    return ids[0]


def _whole_steps(model: LanguageModel, prompts: Sequence[Tokens]) -> _Steps:
    """Read the whole texts again for each token, as any model can."""
    while True:
        last = [len(prompt.ids) - 1 for prompt in prompts]
        logits = model.logits(prompts)[list(range(len(prompts))), last]
        chosen = (yield logits).cpu().numpy()
        prompts = list(map(extend, prompts, chosen[:, None]))


def _decoder_steps(model: LanguageModel, prompts: Sequence[Tokens]) -> _Steps:
    """Read only each new token, with the cache of a decoder from transformers."""
    batch = _on_device(model, model.collate(prompts, "left"))
    takes = {parameter.name for parameter in model.caller.parameters}
    if "position_ids" in takes:
        batch["position_ids"] = (batch[ATTENTION_MASK].cumsum(1) - 1).clamp(min=0)
    if "logits_to_keep" in takes:
        batch["logits_to_keep"] = 1
    return _cached_steps(model, batch)


def _is_export_with_cache(model: LanguageModel) -> bool:
    return isinstance(model.caller.network, Graph) and has_cache(model.caller.network)


def _export_steps(model: LanguageModel, prompts: Sequence[Tokens]) -> _Steps:
    """Read one prompt, and then only each new token, with the cache of an export."""
    graph, name = model.caller.network, model.info.outputs[0]
    assert isinstance(graph, Graph)
    steps = read_in_steps(graph, model.collate(prompts)[model.ids_name])
    outputs = next(steps)
    while True:
        chosen = yield outputs[name][:, -1]
        outputs = steps.send(chosen[:, None])


def _start_decoder(model: LanguageModel, sources: Sequence[Tokens]) -> tuple[list[Tokens], _Steps]:
    """Run the encoder once. Return the decoder's prompts, and the steps that continue them."""
    network, given = model.caller.network, _on_device(model, model.collate(sources))
    encoded = network.get_encoder()(**{name: given[name] for name in sources[0].fixed})
    starts = given[DECODER_IDS]
    if hasattr(network, "detect_language"):
        # Whisper begins with the language that it hears, and with its task.
        starts = network.generate(
            encoder_outputs=encoded,
            max_new_tokens=1,
            num_beams=1,
            return_timestamps=False,
            return_dict_in_generate=True,
            force_unique_generate_call=True,
        ).sequences[:, :-1]
    batch = {DECODER_IDS: starts, "encoder_outputs": encoded}
    batch |= {ATTENTION_MASK: given[ATTENTION_MASK]} if ATTENTION_MASK in given else {}
    prompts = [
        Tokens.of(ids, fixed=x.fixed) for ids, x in zip(starts.tolist(), sources, strict=True)
    ]
    steps = _cached_steps(model, batch) if _name_of_cache(model) else _whole_steps(model, prompts)
    return prompts, steps


def _cached_steps(model: LanguageModel, batch: dict[str, Any]) -> _Steps:
    cache = str(_name_of_cache(model))
    while True:
        result = model.caller.network(**batch, use_cache=True)
        chosen = (yield result.logits[:, -1])[:, None].to(model.caller.device)
        if getattr(result, cache, None) is None:
            raise RuntimeError(f"it takes {cache} and does not return them")
        batch |= {model.ids_name: chosen, cache: getattr(result, cache)}
        if not model.has_encoder:
            batch[ATTENTION_MASK] = torch.cat([batch[ATTENTION_MASK], torch.ones_like(chosen)], 1)
        if "position_ids" in batch:
            batch["position_ids"] = batch["position_ids"][:, -1:] + 1


def _name_of_cache(model: LanguageModel) -> str | None:
    """Name the argument and the output that hold a cache. transformers has renamed them."""
    names = (parameter.name for parameter in model.caller.parameters if model.config is not None)
    return next((name for name in names if name in ("cache", "past_key_values")), None)


def _on_device(model: LanguageModel, batch: dict[str, Any]) -> dict[str, Any]:
    device, real = model.caller.device, model.input_type
    return {
        name: part.to(device, real if part.is_floating_point() else part.dtype)
        for name, part in batch.items()
        if isinstance(part, Tensor)
    }
