"""Models of text, images or sound from the transformers library."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.reading import TorchExtractor
from repdiff.models.adapters import sentence_transformers
from repdiff.models.adapters.transformers_parts.pretrained import (
    MODALITIES,
    check_weights,
    has_decoder,
    has_head,
    is_base,
    main_input,
    read_model,
)
from repdiff.models.adapters.transformers_parts.sounds import sounds_of
from repdiff.models.adapters.transformers_parts.texts import Tokens, tokens_of
from repdiff.models.adapters.transformers_parts.towers import Embedder, embeds, tower_of
from repdiff.models.images import Inputs, pillow_images
from repdiff.models.spec import ModelSpec
from repdiff.samples.batch import Batch
from repdiff.store.features import Block


class _SizesApart(TorchExtractor):
    """Only images of one size share a pass, since convolutions mix padding in despite its mask."""

    def blocks(self, batches: Iterable[Batch], layers: Sequence[str]) -> Generator[Block]:
        return super().blocks((run for batch in batches for run in _of_one_size(batch)), layers)


def load(spec: ModelSpec) -> TorchExtractor:
    """Layers are named from the base model or tower, so that a head on it changes no name."""
    assert spec.folder is not None
    folder = spec.file or spec.folder
    headed = spec.outputs is not None or spec.continues
    if not headed and sentence_transformers.saved(folder):
        return sentence_transformers.load(folder, spec)
    whole, missing = read_model(folder, spec)
    model, part = _reader(whole, spec)
    check_weights(folder, whole, model, missing, spec)
    argument = main_input(part.forward, spec.modality)
    if argument is None:
        raise InputError(
            f"a {type(part).__name__} takes no text, images or sound. Load it in a function of "
            "yours, and name that under `function`."
        )
    prepare: Callable[[Inputs], Any]
    kind = TorchExtractor
    if MODALITIES[argument] == "text":
        tokens = tokens_of(spec, spec.folder, part.config.get_text_config())
        if (
            isinstance(model, Embedder)
            and "attention_mask" not in tokens.tokenizer.model_input_names
        ):
            # It was trained without a mask, which then serves only for pooling.
            model.takes.discard("attention_mask")
        plain = model is part or spec.continues
        prepare = tokens if plain else _padded_as_needed(model, tokens, spec)
    elif MODALITIES[argument] == "image":
        prepare = images_of(spec.folder, part.config)
        kind = _SizesApart if _keeps_proportions(prepare) else TorchExtractor
    else:
        prepare = sounds_of(spec.key, spec.folder, argument)
    # Only texts are ever padded for the sake of their batch.
    fixed = prepare.full if isinstance(prepare, Tokens) else True
    return kind(model, prepare, part, whole_output=not headed, fixed_padding=fixed)


def _reader(model: Any, spec: ModelSpec) -> tuple[Any, Any]:
    """What has to run for these inputs, and the part of that from which layers are named."""
    if spec.outputs is not None or spec.continues:
        return model, model.base_model
    if embeds(model, spec.modality):
        embedder = Embedder(model, spec.modality)
        return embedder, embedder.tower
    base = model if is_base(model) else model.base_model
    if has_decoder(model):
        return (encoder := base.get_encoder()), encoder
    if spec.modality != "text" and main_input(base.forward, "text") == "input_ids":
        # A language model may also see or hear.
        return (tower := tower_of(base, spec.modality)), tower
    return base if has_head(type(model)) else model, base


def _padded_as_needed(model: nn.Module, tokens: Tokens, spec: ModelSpec) -> Tokens:
    """Some heads read the last position, whatever the mask says.

    Such an embedder (SigLIP) was trained on texts of full length, and such a classifier (XLNet)
    with padding on the left.
    """
    short = replace(tokens, limit=min(tokens.limit, len(tokens(["a"])["input_ids"][0]) + 4))
    device = next(model.parameters()).device

    @torch.no_grad()
    def output(how: Tokens) -> torch.Tensor:
        given = model(**{name: values.to(device) for name, values in how(["a"]).items()})
        return next(iter(given.values())).double()

    def moved(left: bool) -> float:
        padded = output(replace(short, full=True, left=left))
        return float((padded - alone).norm() / alone.norm()) if padded.shape == alone.shape else 0

    alone = output(short)
    if moved(left=False) < 1e-3:
        return tokens
    if spec.outputs is None:
        return replace(tokens, full=True)
    return replace(
        tokens, left=tokens.tokenizer.padding_side == "left" and moved(True) < moved(False)
    )


def images_of(folder: Path | str, config: Any) -> Callable[[Inputs], Any]:
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    channels = 1 if getattr(config, "num_channels", 3) == 1 else 3
    return lambda inputs: dict(processor(pillow_images(inputs, channels), return_tensors="pt"))


def _keeps_proportions(prepare: Callable[[Inputs], Any]) -> bool:
    wide, tall = (prepare([Image.new("RGB", size)]) for size in ((96, 64), (64, 96)))
    return wide["pixel_values"].shape != tall["pixel_values"].shape


def _of_one_size(batch: Batch) -> Iterator[Batch]:
    start = 0
    for _, run in groupby(batch.inputs, lambda image: getattr(image, "size", None)):
        end = start + len(list(run))
        yield Batch(batch.inputs[start:end], batch.rows[start:end])
        start = end
