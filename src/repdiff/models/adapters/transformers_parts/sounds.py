"""Waveforms or frames as the input of a speech model from the transformers library."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from repdiff.errors import InputError, warn
from repdiff.models.modalities import Inputs

# In seconds. A recording has no exact zeros for this long.
_SILENCE = 0.1


def load_feature_extractor(
    title: str, folder: Path | str, argument: str
) -> Callable[[Inputs], dict[str, Any]]:
    """Waveforms go through the feature extractor, and frames go to `argument` as they are."""

    @cache
    def extractor() -> Any:
        return transformers.AutoFeatureExtractor.from_pretrained(folder, trust_remote_code=False)

    def prepare(inputs: Inputs) -> dict[str, Any]:
        if not isinstance(inputs, np.ndarray) or inputs.dtype.kind != "f":
            raise InputError(
                "it takes sound, and the data are not arrays of real numbers. Give waveforms from "
                "−1 to 1 (divide 16-bit ones by 32768), or the frames of its feature extractor."
            )
        if sum(size > 1 for size in inputs.shape[1:]) > 1:
            return {argument: inputs}
        waves, rate = inputs.reshape(len(inputs), -1).astype(np.float32), extractor().sampling_rate
        _warn_if_lengths_differ(title, waves, rate, getattr(extractor(), "n_samples", None))
        options = {"sampling_rate": rate, "return_attention_mask": True, "return_tensors": "pt"}
        return dict(extractor()(list(waves), **options))

    return prepare


def _warn_if_lengths_differ(title: str, waves: np.ndarray, rate: int, most: int | None) -> None:
    if most and waves.shape[1] > most:
        warn(f"{title} hears only the first {most / rate:g} s, and the waveforms are longer.")
    if not waves[:, -round(_SILENCE * rate) :].any(axis=1).all():
        warn(
            f"Some waveforms end in zeros, which {title} hears as silence and which count in the "
            "mean. If those are padding, cut all waveforms to the length of the shortest."
        )
