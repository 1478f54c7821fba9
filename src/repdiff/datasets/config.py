"""The entries of the configuration that describe data: groupings, and the user's own files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from repdiff.datasets.registry import DATASETS, SOURCES
from repdiff.settings import Count, Distinct, LocalPath, Number, Section, require

_Side = Annotated[Count, Field(ge=1, le=1024)]


def _square(size: Any) -> Any:
    if size in ("null", "None"):
        return None
    return [size, size] if isinstance(size, int | float | str) else size


class Images(Section):
    """The keys that a user's labelled images and a user's images with factors have in common."""

    images: LocalPath | None = Field(
        default=None,
        description="Your images: a folder, or an array in a file, where `file.npz:key` picks one.",
    )
    size: Annotated[tuple[_Side, _Side] | None, BeforeValidator(_square)] = Field(
        default=None,
        description="The side to resize them to, or `[height, width]`, up to 1,024. Without it, "
        "all must have one size.",
    )
    resize: Literal["crop", "stretch", "pad"] = Field(
        default="crop",
        description="For an image of other proportions: `crop` keeps its centre, `stretch` "
        "distorts it, and `pad` adds black borders.",
    )
    channels: Annotated[Count, Field(ge=1, le=3)] | None = Field(
        default=None, description="1 for grey or 3 for RGB. A folder has 3, and an array its own."
    )

    @model_validator(mode="after")
    def _grey_or_rgb(self) -> Self:
        if self.channels == 2:
            raise ValueError("channels: 2 will not do. Give 1 for grey or 3 for RGB.")
        return self

    @property
    def files(self) -> dict[str, str]:
        """Return the paths that are given, by key."""
        keys = ("images", "labels", "test_images", "test_labels", "factors")
        return {key: path for key in keys if (path := getattr(self, key, None))}

    @property
    def fit(self) -> dict[str, Any]:
        """Return the settings that bring images to one shape."""
        return self.model_dump(mode="json", include={"size", "resize", "channels"})


class DatasetSection(Images):
    """An entry of `datasets`: a grouping of a source's classes, or a user's labelled images."""

    source: str = Field(
        default="",
        description="In place of `images`: the built-in source, or the data set of your own, "
        "whose images this one labels.",
    )
    groups: list[Annotated[list[str], Field(min_length=1)]] | None = Field(
        default=None,
        description="Lists of classes, each of which becomes one class. They must hold every "
        "class exactly once.",
    )
    labels: LocalPath | None = Field(
        default=None, description="A file of labels for `images`, unless folders give the classes."
    )
    test_images: LocalPath | None = Field(
        default=None, description="Your test images, unless `images` has `train/` and `test/`."
    )
    test_labels: LocalPath | None = Field(default=None, description="A file of labels for those.")
    test_share: Number | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Where you give no test images, this share of each class is held out, in a "
        "fixed random draw: 0.2 unless given.",
    )
    flip: bool = Field(
        default=False,
        description="Whether a mirror image keeps its label. Only then does `training.flip` apply.",
    )

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if not self.source:
            raise ValueError("give `images` of your own, or the `source` whose classes to group.")
        if self.images is None and (unused := sorted(self.model_fields_set - {"source", "groups"})):
            raise ValueError(
                f"{unused[0]} applies to `images` of your own. Give those, or drop it."
            )
        if self.test_labels and not self.test_images:
            raise ValueError("test_labels needs test_images. Give those too.")
        if self.test_images and self.test_share:
            raise ValueError("test_images and test_share both give the test images. Keep one.")
        if self.groups is not None and len(self.groups) < 2:
            raise ValueError("one group leaves nothing to classify. Give two or more.")
        if self.source in SOURCES:
            self.relabel(SOURCES[self.source].classes)
        return self

    @model_serializer(mode="wrap")
    def _only_what_applies(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        keys = type(self).model_fields if self.images else ("source", "groups")
        return {key: value for key, value in dump(self).items() if key in keys}

    def relabel(self, classes: Sequence[str]) -> list[int]:
        """Return the label of each of the source's `classes` under this data set's groups."""
        groups = self.groups or [[name] for name in classes]
        listed = Counter(name for group in groups for name in group)
        require(listed, dict.fromkeys(classes), f"{self.source} class")
        if twice := [name for name, count in listed.items() if count > 1]:
            raise ValueError(f"groups repeat {', '.join(twice)}. Put each class in one group.")
        if missing := [name for name in classes if name not in listed]:
            raise ValueError(f"groups miss {', '.join(missing)}. Put each class in one group.")
        labels = {name: label for label, group in enumerate(groups) for name in group}
        return [labels[name] for name in classes]


class FactorDataset(Images):
    """An entry of `capacity.own_datasets`: a user's factors, with or without images."""

    factors: LocalPath = Field(
        description="A file with a row for each sample and a column for each factor."
    )
    categorical: Distinct[str] = Field(
        default=[], description="The factors whose values are classes. Those of text always are."
    )


def with_built_in_datasets(given: Any) -> Any:
    """Merge the user's entries under `datasets` with the built-in ones.

    An entry with images of its own becomes its own source.
    """
    if not isinstance(given, Mapping):
        return given
    entries: dict[str, Any] = dict(DATASETS)
    for name, entry in given.items():
        if not isinstance(entry, Mapping):
            entries[name] = entry
        elif entry.get("images") is None:
            entries[name] = {**DATASETS.get(name, {}), **entry}
        elif name in DATASETS or name in SOURCES:
            raise ValueError(f"{name} is a built-in data set. Give your images another name.")
        elif str(entry.get("source", name)) != str(name):
            raise ValueError(f"{name} has both `images` and a `source`. Keep one.")
        else:
            entries[name] = {**entry, "source": name}
    return entries


def require_sources(datasets: Mapping[str, DatasetSection]) -> None:
    """Refuse a data set whose source is neither built in nor an entry with images."""
    known = [*SOURCES, *(name for name, dataset in datasets.items() if dataset.images)]
    for name, dataset in datasets.items():
        require([dataset.source], known, "source", f"datasets.{name}: ")
