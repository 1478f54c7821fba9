"""Images as the input of a model from the transformers library."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers
from PIL import Image

from repdiff.models.images import pillow_images
from repdiff.models.modalities import Inputs


def load_processor(folder: Path | str, config: Any) -> Callable[[Inputs], Any]:
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    channels = 1 if getattr(config, "num_channels", 3) == 1 else 3
    return lambda inputs: dict(processor(pillow_images(inputs, channels), return_tensors="pt"))


def keeps_proportions(prepare: Callable[[Inputs], Any]) -> bool:
    """Check whether a processor leaves images of different shapes, which a batch has to pad."""
    wide, tall = (prepare([Image.new("RGB", size)]) for size in ((96, 64), (64, 96)))
    return wide["pixel_values"].shape != tall["pixel_values"].shape
