"""The `capacity` section of the configuration."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from repdiff.datasets.config import FactorDataset
from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.registry import SOURCES
from repdiff.pipeline.jobs.config import Shared
from repdiff.pipeline.jobs.representations.registry import (
    REPRESENTATIONS,
    ROUNDS,
    RepresentationRecipe,
)
from repdiff.probes.registry import ANALYSES, FAMILIES
from repdiff.probes.settings import ProbeSettings
from repdiff.settings import (
    Count,
    Distinct,
    LocalPath,
    Name,
    Number,
    RowLimit,
    Section,
    Seeds,
    Several,
    refuse_unknown_keys,
    require,
)

_Positive = Annotated[Number, Field(gt=0, allow_inf_nan=False)]
_Share = Annotated[Number, Field(ge=0, le=1)]
_Size = Annotated[Count, Field(ge=1)]
# A representation's setting takes the kind of its default, unless it is named here.
_BY_DEFAULT: dict[type, Any] = {int: _Size, float: _Positive, str: str}
_BY_NAME: dict[str, Any] = {
    "beta_warm_up": _Share,
    "calibration_rows": Annotated[Count, Field(ge=0)],
    "mean": tuple[_Share, _Share, _Share],
    "std": tuple[_Positive, _Positive, _Positive],
    "widths": tuple[_Size, _Size, _Size, _Size],
}


class Capacity(Section):
    datasets: Several[str] = Field(
        default=["dsprites", "mpi3d_real"],
        description="[Factor data sets](datasets.md#factor-data-sets), built in or under "
        "`own_datasets`.",
    )
    own_datasets: dict[Name, FactorDataset] = Field(
        default={}, description="[Factors of your own](own-data.md#your-own-factors), by name."
    )
    seeds: Seeds | None = Field(
        default=None, description="Another number of seeds than `seeds`, for this study."
    )
    rows: RowLimit = Field(
        default=None, description="At most this many images, before the split. `null` is all."
    )
    split: tuple[_Positive, _Positive, _Positive] = Field(
        default=(0.8, 0.1, 0.1), description="The shares of training, validation and test rows."
    )
    representations: Several[str] = Field(
        default=list(REPRESENTATIONS),
        description="Built-in [representations](datasets.md#representations), their variants "
        "under `settings`, and [entries of `models`](capacity.md#your-own-encoder).",
    )
    settings: dict[Name, dict[str, Any]] = Field(
        default={},
        description="Settings by representation. With `like`, a new name is a variant of a "
        "built-in one.",
    )
    imagenet_weights: LocalPath | None = Field(
        default=None, description="A file to use in place of the download."
    )
    families: Several[str] = Field(
        default=["mlp", "least_squares"],
        description="[Probe families](probes.md#families). The first draws the main figure.",
    )
    accuracy: Distinct[str] = Field(
        default=list(FAMILIES),
        description="The families that also classify the categorical factors, which doubles an "
        "MLP's cost.",
    )
    symmetric: Distinct[str] = Field(
        default=["least_squares"],
        description="The families that also read a sprite's orientation [up to its shape's "
        "symmetry](probes.md#symmetric-orientation), which costs as much as all factors do.",
    )
    analyses: Distinct[str] = Field(
        default=["dci_linear", "dci_forest", "compactness", "disentanglement", "data_curve"],
        description="[Scores](probes.md#scores) beside the curves.",
    )
    traced: Distinct[str] = Field(
        default=["uniform_mix", "random_mix"],
        description="Whose R² is followed against training steps, if they are in the study.",
    )
    crossing: tuple[str, str] = Field(
        default=("raw", "resnet18_imagenet"),
        description="Find where the first overtakes the second, if both are in the study.",
    )
    probes: ProbeSettings = Field(
        default=ProbeSettings(),
        description="[Probe settings](probes.md#settings), shared by all representations. The "
        "defaults are the journal's.",
    )

    @field_validator("probes", mode="before")
    @classmethod
    def _known_probe_settings(cls, given: Any) -> Any:
        return refuse_unknown_keys(given, ProbeSettings.model_fields)

    @field_validator("settings")
    @classmethod
    def _resolved(cls, given: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        return {name: _resolve(name, settings) for name, settings in given.items()}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        require(self.datasets, {**FACTOR_SETS, **self.own_datasets}, "data set of factors")
        if taken := [name for name in self.own_datasets if name in FACTOR_SETS]:
            raise ValueError(f"{taken[0]} is a built-in data set. Give yours another name.")
        require([*self.families, *self.accuracy, *self.symmetric], FAMILIES, "probe family")
        require(self.analyses, [name for name in ANALYSES if name != "trace"], "analysis")
        if self.crossing[0] == self.crossing[1]:
            raise ValueError("crossing names one representation twice. Name two.")
        if not math.isclose(sum(self.split), 1):
            raise ValueError(f"the shares of split sum to {sum(self.split):g}. Make that 1.")
        return self

    def check(self, study: str, config: Shared) -> None:
        """Check that each name is one data set, or one representation or entry of `models`."""
        if twice := [name for name in self.datasets if name in (*config.datasets, *SOURCES)]:
            raise ValueError(f"{twice[0]} names both labelled images and factors. Rename yours.")
        models, built_in = config.models, {**REPRESENTATIONS, **self.settings}
        for key in ("representations", "traced", "crossing"):
            require(getattr(self, key), [*built_in, *models], "representation", f"{study}.{key}: ")
        if twice := [name for name in self.representations if name in built_in and name in models]:
            raise ValueError(
                f"capacity.representations: {twice[0]} is both a built-in representation and an "
                "entry of models. Rename that entry."
            )
        files = [name for name in self.representations if name in models and models[name].features]
        if files and len(self.datasets) > 1:
            raise ValueError(
                f"capacity.representations: the features of {files[0]} belong to one data set, and "
                f"capacity.datasets lists {len(self.datasets)}. List that one alone."
            )
        blind = [n for n in self.representations if (own := self.built_in(n)) and not own.images]
        seeing = [name for name in self.representations if name not in (*files, *blind)]
        for dataset in self.datasets if seeing else []:
            if dataset in self.own_datasets and not self.own_datasets[dataset].images:
                raise ValueError(
                    f"capacity.representations: {seeing[0]} needs images, and {dataset} has none. "
                    "Give it some, or list only feature files and representations of the labels."
                )

    def built_in(self, name: str) -> RepresentationRecipe | None:
        """Return how the representation `name` is made, or None if it is an entry of `models`."""
        return REPRESENTATIONS.get(self.settings.get(name, {}).get("like", name))

    def representation(self, name: str) -> tuple[str, dict[str, Any]]:
        """Return the built-in representation that `name` is or is like, and all its settings."""
        settings = dict(self.settings.get(name) or REPRESENTATIONS[name].settings)
        if settings.get("rounds") == 1:
            settings = {key: value for key, value in settings.items() if key not in ROUNDS}
        return settings.pop("like", name), settings


def _resolve(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    like = str(given.get("like", name))
    require([like], REPRESENTATIONS, "built-in representation", f"{name} needs a valid `like`: ")
    defaults = REPRESENTATIONS[like].settings
    require(given, ["like", *defaults], "setting", f"for {name} ")
    resolved = {"like": like}
    for key, default in defaults.items():
        kind = TypeAdapter(_BY_NAME.get(key) or _BY_DEFAULT[type(default)])
        try:
            value = kind.validate_python(given.get(key, default))
        except ValidationError as error:
            wanted = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            raise ValueError(f"{name}.{key}: {given[key]!r} will not do. {wanted}.") from None
        resolved[key] = kind.dump_python(value, mode="json")
    return resolved
