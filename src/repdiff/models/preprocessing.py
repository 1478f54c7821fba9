"""Two named models, loaded to read the same data. One without preprocessing borrows the other's."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from repdiff.devices import choose_device
from repdiff.errors import InputError
from repdiff.extraction.batches import Feeder
from repdiff.extraction.modes import checked_device, input_type
from repdiff.extraction.names import OUTPUT, PENULTIMATE
from repdiff.extraction.passes import each_part, first_tensor, parts_of
from repdiff.extraction.reading import TorchExtractor
from repdiff.extraction.texts import EMBEDDING, are_texts, is_sentence_model, sentence_inputs
from repdiff.models.adapters.local import as_given
from repdiff.models.adapters.onnx import Onnx
from repdiff.models.images import are_images
from repdiff.models.loading import blaming, open_model
from repdiff.models.resolve import ResolvedModel

Prepare = Callable[[Any], Any]
_FAILED = {
    "cause": "failed on the data",
    "remedy": "Check that it takes inputs of this kind and size, with this preprocessing.",
}


class _AsSentences(nn.Module):
    """A transformer, followed by the pooling and projection of a sentence-transformers model."""

    def __init__(self, inner: nn.Module, lender: Any) -> None:
        super().__init__()
        self.inner, self.after, self.width = (
            inner,
            nn.ModuleList([*lender][1:]),
            lender.truncate_dim,
        )

    def forward(self, batch: dict[str, Any]) -> Tensor:
        feeder = Feeder(self.inner, checked_device(self.inner))
        result = feeder.as_pass(batch, input_type(self.inner)).run()
        states = first_tensor(parts_of(result).get(EMBEDDING, result))
        if states is None or states.ndim < 3:
            return result if states is None else states
        features = batch | {"token_embeddings": states.to(batch["input_ids"].device)}
        for module in self.after:
            features = module(features)
        return features[EMBEDDING][..., : self.width]


def modality_in(inputs: Any) -> str | None:
    """What needs preprocessing is text or images. Arrays of real numbers may be sound."""
    if are_texts(inputs):
        return "text"
    if isinstance(inputs, np.ndarray):
        return "image" if are_images(inputs) else "audio" if inputs.dtype.kind == "f" else None
    return "image" if isinstance(inputs, list) and isinstance(inputs[0], Image.Image) else None


def vocabulary_of(model: ResolvedModel) -> dict[str, int] | None:
    if model.home is None:
        return None
    import transformers

    with suppress(OSError, ValueError, TypeError):
        found = transformers.AutoTokenizer.from_pretrained(model.home, trust_remote_code=False)
        return found.get_vocab() if len(found) > len(set(found.all_special_tokens)) else None
    return None


def load_pair(
    models: Sequence[ResolvedModel], kind: str, inputs: Any, device: str | None
) -> tuple[list[TorchExtractor], list[str]]:
    """Their encoders for batches like `inputs`, and a sentence for each that borrows."""
    modality, notes = modality_in(inputs), []
    loaded = [_loaded(model, kind, modality, inputs, device) for model in models]
    encoders = [encoder for encoder, _ in loaded]
    for at, (model, (encoder, own)) in enumerate(zip(models, loaded, strict=True)):
        other, (lender, lends) = models[at - 1], loaded[at - 1]
        if own:
            continue
        if modality in ("text", "image") and lends and _can_borrow(model, other, modality):
            notes.append(f"{model.spec.name} uses the preprocessing of {other.spec.name}.")
            encoders[at] = _borrowing(encoder, lender)
        else:
            with blaming(model.spec, **_FAILED):
                encoders[at] = replace(encoder, prepare=_last_resort(model, modality))
    return encoders, notes


def final_layer(model: ResolvedModel, encoder: TorchExtractor, kind: str) -> str:
    """Where its scores are, or else its embedding. A language model's logits are read apart."""
    if kind == "classifier" or encoder.part is not None or isinstance(model.module, Onnx):
        return OUTPUT
    base = getattr(encoder.model, "base_model_prefix", "")
    if model.kind != "classifier" and base and hasattr(encoder.model, base):
        return base
    return PENULTIMATE if kind == "language" or model.kind == "classifier" else OUTPUT


def _loaded(
    model: ResolvedModel, kind: str, modality: str | None, inputs: Any, device: str | None
) -> tuple[TorchExtractor, bool]:
    """Its encoder, and whether that has its own preprocessing."""
    spec, module = model.spec, model.module
    guard = partial(blaming, spec, **_FAILED)
    if module is None:
        hub = model.home is not None
        spec = replace(
            spec,
            modality=modality or ("image" if _is_pixels(inputs) else "text"),
            outputs=spec.outputs if kind == "classifier" or not hub else None,
            continues=kind == "language",
        )
        with torch.random.fork_rng():
            encoder = open_model(spec, _device(device or "auto"))
        if kind != "embedding":
            # The head counts, so layers are named as they are in the whole model.
            encoder = replace(encoder, part=None)
        # Tensors have been preprocessed, and so have real numbers for a model of images.
        raw = modality in ("text", "image") or (hub and modality and not _is_pixels(inputs))
        prepare = encoder.prepare if raw else _copied
        return replace(encoder, prepare=prepare, scores=None, guard=guard), True
    if kind == "embedding" and getattr(
        getattr(module, "config", None), "is_encoder_decoder", False
    ):
        module = module.get_encoder()  # type: ignore[operator]
    where = None if device is None or isinstance(module, Onnx) else _device(device)
    feeder = Feeder(module, checked_device(module, where))
    encoder = TorchExtractor(module, _copied, feeder=feeder, guard=guard, dtype="own")
    if is_sentence_model(module):
        part = getattr(module, "transformers_model", None)
        return replace(encoder, part=part, whole_output=True), True
    if modality == "image" and hasattr(module, "pretrained_cfg"):
        from repdiff.models.adapters.timm import images_of

        return replace(encoder, prepare=images_of(module, spec)), True
    if modality == "image" and spec.mean:
        return replace(encoder, prepare=partial(as_given, spec)), True
    return encoder, False


def _device(wanted: str) -> torch.device:
    return (
        choose_device(wanted) if wanted in ("auto", "cuda") else checked_device(nn.Module(), wanted)
    )


def _is_pixels(inputs: Any) -> bool:
    pixels = inputs if isinstance(inputs, np.ndarray) else first_tensor(inputs)
    return pixels is not None and pixels.ndim == 4


def _copied(inputs: Any) -> Any:
    """A model may change its input in place, and the other must see it as it was."""
    return each_part(inputs, lambda _, part: part.clone() if isinstance(part, Tensor) else part)


def _can_borrow(model: ResolvedModel, lender: ResolvedModel, modality: str) -> bool:
    """Another tokenizer's ids would mean other words."""
    if modality != "text" or (own := vocabulary_of(model)) is None:
        return True
    embedder: Any = lender.module
    return own == (
        embedder.tokenizer.get_vocab() if is_sentence_model(embedder) else vocabulary_of(lender)
    )


def _borrowing(encoder: TorchExtractor, lender: TorchExtractor) -> TorchExtractor:
    if not is_sentence_model(lender.model):
        return replace(encoder, prepare=lender.prepare, fixed_padding=lender.fixed_padding)
    assert encoder.feeder
    whole = _AsSentences(encoder.model, lender.model)
    return replace(
        encoder,
        model=whole,
        prepare=lambda inputs: sentence_inputs(lender.model, lender.prepare(inputs)),
        part=encoder.model,
        whole_output=True,
        feeder=Feeder(whole, encoder.feeder.device),
    )


def _last_resort(model: ResolvedModel, modality: str | None) -> Prepare:
    """What lies beside it, or else pixels from 0 to 1, and other inputs as they are."""
    config = getattr(model.module, "config", None)
    if model.home is not None and modality == "image" and not model.spec.image_size:
        from repdiff.models.adapters.transformers import images_of

        return images_of(model.home, config)
    if model.home is not None and modality == "text":
        from repdiff.models.adapters.transformers_parts.texts import tokens_of

        # A decoder that classifies looks for the padding token of its config.
        named = getattr(config, "pad_token_id", None) is not None
        return tokens_of(
            model.spec if named else replace(model.spec, outputs=None), model.home, config
        )
    if modality == "text" and (config is not None or isinstance(model.module, Onnx)):
        raise InputError(
            "it has no tokenizer, and the other model has none to lend. Save one beside it with "
            "save_pretrained, or give token ids as the data."
        )
    return partial(as_given, model.spec) if modality == "image" else _copied
