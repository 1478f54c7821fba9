"""Waveforms or frames as the input of a speech model from the transformers library."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import transformers

from repdiff.errors import InputError, warn
from repdiff.models.modalities import Inputs

# In seconds. A recording has no exact zeros for this long.
_SILENCE = 0.1


@dataclass(frozen=True)
class FeatureExtractor:
    """Waveforms go through the folder's feature extractor, and frames to `argument` as they are."""

    title: str
    folder: Path | str
    argument: str

    def __call__(self, inputs: Inputs) -> dict[str, Any]:
        if not isinstance(inputs, np.ndarray) or inputs.dtype.kind != "f":
            raise InputError(
                "it takes sound, and the data are not arrays of real numbers. Give waveforms from "
                "−1 to 1 (divide 16-bit ones by 32768), or the frames of its feature extractor."
            )
        if sum(size > 1 for size in inputs.shape[1:]) > 1:
            return {self.argument: inputs}
        waves, rate = inputs.reshape(len(inputs), -1).astype(np.float32), self._own.sampling_rate
        _warn_if_lengths_differ(self.title, waves, rate, self.longest)
        options = {"sampling_rate": rate, "return_attention_mask": True, "return_tensors": "pt"}
        return dict(self._own(list(waves), **options))

    @property
    def longest(self) -> int | None:
        """The number of values to which it cuts or pads each waveform, if it does."""
        return getattr(self._own, "n_samples", None)

    @cached_property
    def _own(self) -> Any:
        library = transformers.AutoFeatureExtractor
        return library.from_pretrained(self.folder, trust_remote_code=False)


def _warn_if_lengths_differ(title: str, waves: np.ndarray, rate: int, most: int | None) -> None:
    if most and waves.shape[1] > most:
        warn(f"{title} hears only the first {most / rate:g} s, and the waveforms are longer.")
    if not waves[:, -round(_SILENCE * rate) :].any(axis=1).all():
        warn(
            f"Some waveforms end in zeros, which {title} hears as silence and which count in the "
            "mean. If those are padding, give a list of the waveforms without it, or cut all to "
            "the length of the shortest."
        )
