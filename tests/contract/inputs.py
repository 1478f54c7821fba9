"""The samples of each modality, what preprocesses them, and how a model's own library is called.

Nothing here uses repdiff, since it judges repdiff.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

SAMPLES, GENERATED, SIDE = 20, 3, 32
MARKS = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
WORDS = [f"w{number}" for number in range(20)]
VOCABULARY = [*MARKS.values(), *WORDS]
REVERSED_VOCABULARY = [*MARKS.values(), *WORDS[::-1]]
MEAN, STD = 0.5, 0.25
_RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Inputs:
    """Samples, and the ways in which they reach a model.

    Attributes:
        encode: turns the preprocessor and the samples into batches of keyword arguments.
        preprocessor: makes the model's tokenizer, image processor or feature extractor.
        faults: by name, the arguments that make a faulty one.
    """

    data: Any
    encode: Callable[[Any, Any], list[dict[str, Any]]]
    preprocessor: Callable[..., Any] = lambda: None
    faults: Mapping[str, dict[str, Any]] = field(default_factory=dict)


def tokenizer(vocabulary=VOCABULARY, start="<s> ", lowercase=True):
    inner = Tokenizer(models.WordLevel({x: at for at, x in enumerate(vocabulary)}, "<unk>"))
    inner.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if lowercase:
        inner.normalizer = normalizers.Lowercase()
    inner.post_processor = processors.TemplateProcessing(
        single=f"{start}$A", pair=f"{start}$A </s> $B", special_tokens=[("<s>", 2), ("</s>", 3)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        model_max_length=32,
        model_input_names=["input_ids", "attention_mask"],
        **MARKS,
    )


def image_processor(image_mean=MEAN):
    size = {"height": SIDE, "width": SIDE}
    return transformers.ViTImageProcessor(
        size=size, image_mean=[image_mean] * 3, image_std=[STD] * 3
    )


def _texts():
    """Texts of several lengths, so that they are padded, and with a capital at the start."""
    words = (_RNG.choice(WORDS, _RNG.integers(4, 9)) for _ in range(SAMPLES))
    return [" ".join(text).capitalize() for text in words]


def _pictures():
    tints = _RNG.integers(0, 256, (SAMPLES, 1, 1, 3))
    noisy = tints + _RNG.normal(0, 50, (SAMPLES, SIDE, SIDE, 3))
    return [Image.fromarray(pixels) for pixels in noisy.clip(0, 255).astype(np.uint8)]


def _each_text_alone(tokenize, texts):
    return [tokenize(*([x] if isinstance(x, str) else x), return_tensors="pt") for x in texts]


def _process_pictures(process, pictures):
    return [process(pictures, return_tensors="pt")]


def _process_sounds(process, waves):
    return [process(list(waves), sampling_rate=process.sampling_rate, return_tensors="pt")]


_TOKENIZER_FAULTS = {
    "other ids": {"vocabulary": REVERSED_VOCABULARY},
    "no BOS": {"start": ""},
    "no lowercasing": {"lowercase": False},
}
_WAVES = (0.1 + _RNG.normal(0, 0.2, (SAMPLES, 800)) * _RNG.random((SAMPLES, 1))).astype("float32")

TEXTS = Inputs(_texts(), _each_text_alone, tokenizer, _TOKENIZER_FAULTS)
PAIRS = Inputs([*zip(_texts(), _texts(), strict=True)], TEXTS.encode, tokenizer, _TOKENIZER_FAULTS)
PICTURES = Inputs(
    _pictures(), _process_pictures, image_processor, {"another mean": {"image_mean": 0.3}}
)
WAVES = Inputs(
    _WAVES,
    _process_sounds,
    transformers.Wav2Vec2FeatureExtractor,
    {"not normalised": {"do_normalize": False}},
)
# Its chunks last a second, and have 20 frames.
_WHISPER = {"feature_size": 8, "chunk_length": 1, "hop_length": 800, "n_fft": 800}
SPECTRA = Inputs(
    np.repeat(_WAVES, 10, axis=1),
    _process_sounds,
    partial(transformers.WhisperFeatureExtractor, **_WHISPER),
)


def tensors(values):
    """Inputs that reach a model as they are."""
    return Inputs(values, lambda _, data: [{"x": data}])


ROWS = tensors(torch.tensor(_RNG.normal(size=(SAMPLES, 6)), dtype=torch.float32))
SEQUENCES = tensors(torch.tensor(_RNG.normal(size=(SAMPLES, 5, 6)), dtype=torch.float32))
TOKEN_IDS = tensors(torch.tensor(_RNG.integers(0, len(VOCABULARY), (SAMPLES, 7))))
PIXELS = tensors(torch.tensor(np.stack(PICTURES.data)).permute(0, 3, 1, 2).div(64).sub(2))
TABLE = tensors(_RNG.normal(size=(3 * SAMPLES, 6)))
