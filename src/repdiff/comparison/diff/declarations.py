"""What two models declare differently, where a run on these data would not show it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.errors import InputError
from repdiff.extraction.texts import is_sentence_model
from repdiff.models.adapters.transformers_parts.saved import read_processor, read_tokenizer
from repdiff.models.model import ModelHead
from repdiff.models.saved_config import read_saved_config
from repdiff.models.spec import ModelSpec, ModelUse, ResolvedModel
from repdiff.outputs.kind import Note
from repdiff.readers.source import format_names

# What a model declares of one subject, by name. None if it declares nothing of it.
_Settings = Mapping[str, Any] | None
_OF_TIMM = ("input_size", "mean", "std", "interpolation", "crop_pct", "crop_mode")
_OF_TOKENIZER = ("normalizer", "pre_tokenizer", "model", "post_processor", "added_tokens")


def refuse_different_rates(models: Sequence[ResolvedModel], use: ModelUse, inputs: Any) -> None:
    """Waveforms do not say their rate, and each model would take them to have its own."""
    if len(models) < 2 or not _are_waveforms(use, inputs):
        return
    rates = [(_processor(model.spec) or {}).get("sampling_rate") for model in models]
    if None not in rates and len(set(rates)) > 1:
        (old, new), (before, after) = models, rates
        raise InputError(
            f"{old.info.name} hears {before} Hz and {new.info.name} {after} Hz, so no waveform "
            "suits both. Correct the sampling_rate of a feature extractor, or save each model's "
            "outputs for the sounds at its own rate, and compare those."
        )


def note_untested(models: Sequence[ResolvedModel], use: ModelUse, inputs: Any) -> Iterator[Note]:
    """Name each difference in what the models declare, and say how it can be tested."""
    if len(models) < 2:
        return
    specs = [model.spec for model in models]
    ready = not use.raw or (use.modality == "audio" and not _are_waveforms(use, inputs))
    # Modules from one repository share its files, which then need not be fetched.
    one_home = len({_home(spec) or at for at, spec in enumerate(specs)}) == 1
    if ready and not one_home:
        remedy = "give the texts, images or waveforms themselves as the data"
        yield from _note("tokenizers", list(map(_tokenizer, specs)), remedy)
        yield from _note("preprocessing", list(map(_processor, specs)), remedy)
    elif use.modality == "image" and any(x.mean and x.adapter != "huggingface" for x in specs):
        yield from _note("preprocessing", list(map(_processor, specs)), "leave out mean and std")
    if use.head is ModelHead.NONE:
        yield from _note_embedders(list(map(_embedder, specs)), ready)
    if use.head is ModelHead.VALUES:
        yield from _note_lost_activation(models)


def _note(subject: str, settings: Sequence[_Settings], remedy: str) -> Iterator[Note]:
    old, new = settings
    if old is None or new is None:
        return
    if names := sorted(name for name in {*old, *new} if old.get(name) != new.get(name)):
        yield Note("untested", (subject, format_names(names), remedy))


def _note_embedders(settings: Sequence[_Settings], ready: bool) -> Iterator[Note]:
    """Only the default prompt goes before the texts, and none before tokens."""
    old, new = settings
    if old is None or new is None:
        return
    prompts = [{name: x for name, x in (y.get("prompts") or {}).items() if x} for y in (old, new)]
    if not ready and (used := old.get("default_prompt_name")) == new.get("default_prompt_name"):
        prompts = [{name: x for name, x in own.items() if name != used} for own in prompts]
    remedy = "load both with that name as default_prompt_name, and give texts"
    yield from _note("prompts", prompts, remedy)
    similarities = [{x.get("similarity_fn_name") or "cosine": True} for x in (old, new)]
    yield from _note("similarity functions", similarities, "search your index with each")


def _note_lost_activation(models: Sequence[ResolvedModel]) -> Iterator[Note]:
    """A CrossEncoder gives a sigmoid to a model of transformers that declares no activation."""
    for own, other in (models, models[::-1]):
        declared = type(other.info.activation).__name__
        is_plain = own.spec.adapter in ("huggingface", "module") and own.info.has_row
        if is_plain and own.info.activation is None and declared not in ("NoneType", "Sigmoid"):
            which = (
                f"{declared}, and none for {own.info.name}, to which a CrossEncoder gives Sigmoid"
            )
            yield Note("untested", ("activations", which, "give both as CrossEncoder objects"))


def _are_waveforms(use: ModelUse, inputs: Any) -> bool:
    is_sound = use.raw and use.modality == "audio" and isinstance(inputs, np.ndarray)
    return is_sound and sum(size > 1 for size in inputs.shape[1:]) <= 1


def _home(spec: ModelSpec) -> Path | str | None:
    """The model's folder, or where a module was loaded from."""
    return spec.folder or getattr(spec.source, "name_or_path", None) or None


def _processor(spec: ModelSpec) -> _Settings:
    of_timm = getattr(spec.source, "pretrained_cfg", None)
    if of_timm := of_timm or read_saved_config(spec.folder).get("pretrained_cfg"):
        return {name: np.ravel(of_timm[name]).tolist() for name in _OF_TIMM if name in of_timm}
    return read_processor(_home(spec))


def _tokenizer(spec: ModelSpec) -> _Settings:
    live = spec.source.tokenizer if is_sentence_model(spec.source) else None
    if (tokenizer := read_tokenizer(_home(spec)) if live is None else live) is None:
        return None
    backend = getattr(tokenizer, "backend_tokenizer", None)
    steps = {} if backend is None else json.loads(backend.to_str())
    own = ("model_max_length", "padding_side", "truncation_side", "pad_token", "chat_template")
    return (
        {"vocabulary": tokenizer.get_vocab()}
        | {name: steps.get(name) for name in _OF_TOKENIZER}
        | {name: getattr(tokenizer, name, None) for name in own}
    )


def _embedder(spec: ModelSpec) -> _Settings:
    if is_sentence_model(spec.source):
        names = ("prompts", "default_prompt_name", "similarity_fn_name")
        return {name: getattr(spec.source, name) for name in names}
    if spec.folder is None or not (spec.folder / "modules.json").is_file():
        return None
    file = spec.folder / "config_sentence_transformers.json"
    return json.loads(file.read_bytes()) if file.is_file() else {}
