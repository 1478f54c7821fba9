"""Images as the input of a model from the transformers library."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import transformers
from PIL import Image

from repdiff.errors import InputError
from repdiff.models.images import pillow_images
from repdiff.models.modalities import Inputs


def load_processor(
    folder: Path | str, config: Any, size: Sequence[int] | None = None
) -> Callable[[Inputs], Any]:
    """With a `size`, it gives images of that height and width, and does all else as it declares."""
    processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    channels = 1 if getattr(config, "num_channels", 3) == 1 else 3
    options = {} if size is None else _options_for_size(processor, *size)

    def prepare(inputs: Inputs) -> dict[str, Any]:
        return dict(processor(pillow_images(inputs, channels), return_tensors="pt", **options))

    if size and prepare([Image.new("RGB", (96, 64))])["pixel_values"].shape[-2:] != tuple(size):
        raise InputError(
            "its image processor cannot be set to that image_size. Leave it out, or give mean= "
            "and std= too, which replace the processor."
        )
    return prepare


def _options_for_size(processor: Any, height: int, width: int) -> dict[str, Any]:
    """A processor that crops keeps the share of the image that it cuts off."""
    own, wanted = dict(processor.size or {}), {"height": height, "width": width}
    if getattr(processor, "do_center_crop", False):
        crop = dict(processor.crop_size)
        scale = max(height / crop["height"], width / crop["width"])
        return {"size": {name: round(scale * x) for name, x in own.items()}, "crop_size": wanted}
    # With `crop_pct`, the shortest edge is the side of a square.
    is_square = "shortest_edge" in own and getattr(processor, "crop_pct", None)
    return {"do_resize": True, "size": {"shortest_edge": height} if is_square else wanted}


def keeps_proportions(prepare: Callable[[Inputs], Any]) -> bool:
    """Check whether a processor leaves images of different shapes, which a batch has to pad."""
    wide, tall = (prepare([Image.new("RGB", size)]) for size in ((96, 64), (64, 96)))
    return wide["pixel_values"].shape != tall["pixel_values"].shape
