"""The keys that all studies share, and those of the studies of pairs, at the paper's scale."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import filterfalse
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from repdiff.datasets.config import DatasetSection, require_sources, with_built_in_datasets
from repdiff.datasets.registry import SOURCES, LabelledSource
from repdiff.errors import InputError
from repdiff.measures.registry import MEASURES, is_entry, is_symmetric, measure_of, resolve_options
from repdiff.models.architectures.config import Network
from repdiff.models.config import ModelSection
from repdiff.settings import Count, LocalPath, Name, RowLimit, Section, Seeds, Several, require
from repdiff.training.config import Training, resolve_recipes

# The measures that compare two heads' predictions, and so have a value for each task.
HEAD_MEASURES = ("td_cls", "td_soft")
TASKS = (
    "The data sets whose labels heads are fitted to. They must share a source, whose test images "
    "all measures use."
)


class HeadSection(Section):
    """The settings of the logistic heads that studies fit."""

    C: float | Literal["auto"] = Field(default=1.0, description="The inverse penalty, or `auto`.")
    scaling: Literal["scalar", "whiten"] = Field(
        default="scalar",
        description="Or `whiten`; see [Measures](measures.md#transferred-discrepancy).",
    )

    @field_validator("C", mode="before")
    @classmethod
    def _positive_or_auto(cls, value: Any) -> Any:
        try:
            if value == "auto" or (not isinstance(value, bool) and 0 < float(value) < float("inf")):
                return value
        except (TypeError, ValueError):
            pass
        raise ValueError(f"{value!r} will not do. Give a positive number, or auto.")


class Shared(Section):
    """The keys that all studies share. `Config` adds `models` and the studies' own sections."""

    name: Name = Field(
        default="experiment",
        description="Results go to `results/<name>/`. It cannot be `cache` or `published`.",
    )
    note: str = Field(
        default="",
        max_length=300,
        description="Up to 300 characters, printed with every table, and on figures of "
        "unofficial data.",
    )
    studies: list[str]
    seeds: Seeds = Field(
        default=10, description="How many seeds, from 2 to 100. Standard errors need 3."
    )
    cache_dir: LocalPath = Field(
        default="results/cache", description="Data sets, models and features. Experiments share it."
    )
    data_dir: LocalPath = Field(
        default="data", description="The publishers' files. Those that are missing are downloaded."
    )
    verify_checksums: bool = Field(
        default=True, description="`false` accepts copies of the data that are not the publisher's."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto",
        description="`auto` uses CUDA where there is one. `cuda` without one is an error, and "
        "`cpu` never uses it.",
    )
    compile: bool | Literal["cuda_graphs"] = Field(
        default=False,
        description="Train classifiers with `torch.compile`. `cuda_graphs` also has it replay each "
        "pass as one graph on a GPU.",
    )
    jobs_per_gpu: Annotated[Count, Field(ge=1)] | None = Field(
        default=None,
        description="How many jobs [share each GPU](clusters.md#several-trainings-on-one-gpu) of "
        "this machine. `null` leaves that to `--cores` and `--resources`.",
    )
    keep_models: bool = Field(
        default=False,
        description="Use a finished model whose settings match, although other code trained it.",
    )
    datasets: Annotated[dict[Name, DatasetSection], BeforeValidator(with_built_in_datasets)] = (
        Field(
            default={},
            validate_default=True,
            description="More data sets: other groupings of a source's classes, or "
            "[your own labelled images](own-data.md#labelled-images). A built-in name takes other "
            "`groups`. A model is named after the data set that it is trained on.",
        )
    )
    train_rows: RowLimit = Field(
        default=None,
        description="At most this many training images of each labelled set, in a fixed random "
        "draw that all models share. `null` is all.",
    )
    test_rows: RowLimit = Field(default=None, description="The same for test images.")
    image_size: Annotated[Count, Field(ge=4, le=256)] | None = Field(
        default=None,
        description="The side to pool the built-in labelled images to. `null` keeps their own.",
    )
    network: Network = Field(default=Network(), description="The classifier that is trained.")
    training: Training = Field(
        default=Training(),
        description="How classifiers are trained. The defaults are this project's choice.",
    )
    recipes: Annotated[dict[Name, dict[str, Any] | None], AfterValidator(resolve_recipes)] = Field(
        default={},
        validate_default=True,
        description="[Recipes](configuration.md#recipes) beside the built-in ones: the keys of "
        "`training` that each changes, and its `baseline` (`standard` unless given).",
    )
    head: HeadSection = Field(
        default=HeadSection(), description="The logistic head that is fitted to a task."
    )
    measure_options: dict[str, dict[str, Any]] = Field(
        default={},
        description="[Options](measures.md#options) by measure, such as `{gulp: {lambda: 0.01}}`.",
    )
    if TYPE_CHECKING:
        models: dict[str, ModelSection]

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name.lower() in ("cache", "published"):
            raise ValueError(f"results/{name.lower()} is reserved. Choose another name.")
        return name

    @field_validator("measure_options")
    @classmethod
    def _valid_options(cls, given: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        return {measure: resolve_options(measure, options) for measure, options in given.items()}

    @model_validator(mode="after")
    def _sources_and_baselines_exist(self) -> Self:
        require_sources(self.datasets)
        for name, recipe in self.recipes.items():
            baseline = filter(None, [(recipe or {})["baseline"]])
            require(baseline, self.recipes, "recipe", f"recipes.{name}.baseline: ")
        return self

    def recipe_for(self, dataset: str, recipe: str | None = None) -> dict[str, Any]:
        """Return the settings of `training` on this data set, with the changes of `recipe`."""
        changes = dict(self.recipes[recipe] or {}) if recipe else {}
        changes.pop("baseline", None)
        return self.training.model_copy(update=changes).recipe(self.flippable(dataset))

    def built_in(self, source: str) -> LabelledSource:
        """Return a built-in source, with the shape that its images have under `image_size`."""
        channels, *sides = SOURCES[source].image_shape
        height, width = (self.image_size or side for side in sides)
        return replace(SOURCES[source], image_shape=(channels, height, width))

    def flippable(self, dataset: str) -> bool:
        """Return whether a mirror image keeps its label."""
        source = self.datasets[dataset].source
        return SOURCES[source].flippable if source in SOURCES else self.datasets[source].flip

    def measuring(self, measures: Sequence[str]) -> dict[str, Any]:
        """Return the names and options of measures as a measuring job takes them."""
        given = self.measure_options
        options = {m: resolve_options(m, given.get(m)) for m in measures if m not in HEAD_MEASURES}
        asymmetric = [name for name in options if not is_symmetric(name, options[name])]
        return {"measures": measures, "options": options, "asymmetric": asymmetric}


def _known(measures: list[str]) -> list[str]:
    if "rtd" in measures and find_spec("ripser") is None:
        raise ValueError("rtd needs ripser. Install repdiff with its extra `rtd`.")
    require(
        filterfalse(is_entry, measures), [*HEAD_MEASURES, *MEASURES], "measure for studies called"
    )
    return measures


KnownMeasures = Annotated[Several[str], AfterValidator(_known)]
Measures = Annotated[
    KnownMeasures,
    Field(
        default=["td_cls", "td_soft", "cca_r2", "cka"],
        description="`td_cls`, `td_soft`, any [measure without labels](measures.md), and "
        "[your own](measures.md#your-own-measure) as `module:function`.",
    ),
]


class Pairwise(Section):
    """The keys of a study that compares pairs of trained models on some tasks."""

    models: Several[str]
    tasks: Several[str] = Field(default=["cifar10"], description=TASKS)
    measures: Measures

    def check(self, name: str, config: Shared) -> None:
        """Check the section `name` against the rest of the configuration."""
        require(self.models, config.datasets, "data set", f"{name}.models: ")
        require(self.tasks, config.datasets, "data set", f"{name}.tasks: ")
        if name not in config.studies:
            return
        sources = sorted({config.datasets[task].source for task in self.tasks})
        if len(sources) > 1:
            raise ValueError(
                f"{name}.tasks: one table's tasks must label the same images, and these come from "
                f"{' and '.join(sources)}. Give each source an experiment of its own."
            )
        # Of the user's own images the plan knows more, once it has looked at their files.
        if all(config.datasets[used].source in SOURCES for used in (*self.models, *self.tasks)):
            self.check_images(name, config, config.built_in)

    def check_images(
        self, name: str, config: Shared, source: Callable[[str], LabelledSource]
    ) -> None:
        """Refuse, before any training, images that a model or a measure would refuse later."""
        shown = source(config.datasets[self.tasks[0]].source)
        for model in self.models:
            if (own := source(config.datasets[model].source).image_shape) != shown.image_shape:
                raise InputError(
                    f"{name}.models: {model} takes images of shape {own}, and those of "
                    f"{name}.tasks have {shown.image_shape}. Choose models and tasks of one "
                    "shape; images of your own take a `size` and `channels`."
                )
        options = config.measuring(self.measures)["options"]
        check_row_limits(name, options, shown, config.test_rows, "test_rows")


def check_row_limits(
    study: str, options: Mapping[str, Any], source: LabelledSource, most: int | None, key: str
) -> None:
    """Refuse a measure that cannot take so many test images. The setting `key` gives `most`."""
    rows = min(source.test_rows, most or source.test_rows)
    for measure, given in options.items():
        if rows > (limit := given.get("max_rows", rows) or measure_of(measure).row_limit(given)):
            raise InputError(
                f"{study}.measures: {measure} takes at most {limit:,} rows, and there are {rows:,} "
                f"test images. Lower {key}, or raise measure_options.{measure}.max_rows."
            )
