"""One seed of a user's model, as a job is told of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class ModelSpec:
    """Most fields are those of an entry under `models`.

    `source` is the value of its kind's key or, for a feature file, the array of each layer.
    `folder` holds what was downloaded or trained, or is the user's own folder of a Hugging Face
    model. `file` is this seed's checkpoint or feature file. `outputs` counts its own classes.
    `modality` is that of the samples, which chooses the tower of a model that has several.
    A model that `continues` texts is loaded with its head for the next token.
    """

    name: str
    entry: str | None = None
    source: Any = None
    folder: Path | None = None
    file: Path | None = None
    outputs: int | None = None
    pool: str = "mean"
    batch_size: int = 64
    arguments: dict[str, Any] = field(default_factory=dict)
    image_size: Sequence[int] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    preprocess: str | None = None
    max_tokens: int | None = None
    dtype: Literal["float32", "own"] = "float32"
    modality: str = "image"
    continues: bool = False

    @property
    def key(self) -> str:
        """Its place in the configuration, with which messages begin."""
        return f"models.{self.name}"


def open_spec(settings: Mapping[str, Any], cache: Path, files: Mapping[str, Path]) -> ModelSpec:
    """The `settings` of a `ModelPlan`, with its jobs and files turned into paths."""
    fields = {name: value for name, value in settings.items() if name not in ("made", "reads")}
    fields |= {name: files[settings[name]] for name in ("folder", "file") if name in settings}
    if "made" in settings:
        fields["folder"] = cache / settings["made"]
    return ModelSpec(**fields)
