"""The one way to name a model, and what a model is loaded for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from repdiff.errors import InputError, error_context, is_out_of_memory
from repdiff.models.model import ModelHead, ModelInfo
from repdiff.models.pixel_ranges import PixelRange
from repdiff.samples.join import SampleIndex


@dataclass(frozen=True)
class ModelSpec:
    """A model as a command names it, or one seed of an entry of `models`.

    The fields from `pool` on are the keys of such an entry.

    Attributes:
        adapter: its key in `registry.ADAPTERS`.
        source: what that adapter is to load, such as a name on the hub or a Python object.
        folder: holds what was downloaded or trained, or is the user's own folder.
        file: the checkpoint, export or file of features.
        outputs: how many classes it has, if that was given.
        output: the name or position of the output that decides, if the user chose one.
        pixels: those that the user wants it to get, in place of any scaling by a transform.
        default_pixels: the same, but only if it has no transform and declares none.
        in_config: it is an entry of `models`, which messages then name.
    """

    name: str
    adapter: str
    source: Any = None
    folder: Path | None = None
    file: Path | None = None
    outputs: int | None = None
    output: str | int | None = None
    pixels: PixelRange | None = None
    default_pixels: PixelRange | None = None
    in_config: bool = True
    pool: str = "mean"
    batch_size: int = 64
    arguments: dict[str, Any] = field(default_factory=dict)
    image_size: Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    preprocess: str | None = None
    max_tokens: int | None = None
    dtype: Literal["float32", "own"] = "float32"

    @property
    def title(self) -> str:
        """The words with which messages about this model begin."""
        return f"models.{self.name}" if self.in_config else self.name

    def build_errors(self) -> AbstractContextManager[None]:
        """Report whatever goes wrong while the model is built as a fault of the input."""
        given = "name, arguments and" if self.in_config else "name and its"
        remedy = f"Check its {given} checkpoint."
        return error_context(self.title, cause="could not be built", remedy=remedy)

    @contextmanager
    def run_errors(self) -> Iterator[None]:
        """Report whatever goes wrong while the model runs as a fault of the input."""
        if self.in_config:
            cause, also = "failed on a batch", "or lower its batch_size"
        else:
            cause, also = "failed on the data", "with this preprocessing"
        remedy = f"Check that it takes inputs of this kind and size, {also}."
        try:
            with error_context(self.title, cause=cause, remedy=remedy):
                yield
        except Exception as error:
            # The workflow tells a job's lack of memory by the error itself.
            if self.in_config or not is_out_of_memory(error):
                raise
            detail = str(error).partition("\n")[0][:200].rstrip(".") or "an allocation failed"
            raise InputError(
                f"{self.title} ran out of memory ({detail}). Give a smaller batch_size=, or a "
                "loader of smaller batches."
            ) from error


@dataclass(frozen=True)
class ResolvedModel:
    """A model whose files are at hand and whose `info` has been read, but which is not loaded."""

    spec: ModelSpec
    info: ModelInfo


@dataclass(frozen=True)
class ModelUse:
    """What a model is loaded for.

    Attributes:
        head: the head that is wanted.
        modality: "text", "image" or "audio". It chooses the tower of a model that has several.
        raw: the inputs have yet to be preprocessed.
        device: where to compute. With None, a module that the user built stays where it is.
        samples: those that it will be asked about, which a file of features has to match.
        splits: the rows of `samples` that it will be asked for, split by split and in that order.
    """

    head: ModelHead = ModelHead.NONE
    modality: str = "image"
    raw: bool = True
    device: str | None = None
    samples: SampleIndex | None = None
    splits: Sequence[np.ndarray] = ()


def spec_from_settings(
    settings: Mapping[str, Any], cache: Path, files: Mapping[str, Path]
) -> ModelSpec:
    """Turn a job's settings for an entry of `models` into a spec, with paths for jobs and files."""
    fields = {name: value for name, value in settings.items() if name not in ("made", "reads")}
    fields |= {name: files[settings[name]] for name in ("folder", "file") if name in settings}
    if "made" in settings:
        fields["folder"] = cache / settings["made"]
    return ModelSpec(**fields)
