"""The `compare` section of the configuration."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from repdiff.models.config import Layers
from repdiff.models.registry import ADAPTERS
from repdiff.pipeline.jobs.config import Measures, Shared
from repdiff.settings import LocalPath, Number, RowLimit, Section, Several, require

DATA_KEYS = ("dataset", "images", "arrays", "text")


class TaskSection(Section):
    labels: LocalPath | None = Field(
        default=None,
        description="A file with a label for each sample, where `file:key` picks a column or an "
        "array. Without it, the labels are the data's own classes.",
    )
    groups: Annotated[list[Several[str]], Field(min_length=2)] | None = Field(
        default=None, description="Lists of labels, each of which becomes one class."
    )


class Compare(Section):
    models: Several[str] | None = Field(
        default=None, description="The entries under `models` to compare: all, unless given."
    )
    layers: Layers | None = Field(
        default=None, description="The layers of each model that names none of its own."
    )
    pairing: Literal["all", "matched"] = Field(
        default="all",
        description="With `matched`, seed i of one model meets only seed i of another, as for "
        "checkpoints and their own quantised copies.",
    )
    dataset: str | None = Field(
        default=None, description="The samples: a data set that is built in or under `datasets`."
    )
    images: LocalPath | None = Field(
        default=None, description="Or a folder of images, which each model gets at full size."
    )
    arrays: LocalPath | None = Field(
        default=None, description="Or a file with one input in each row. Bytes (uint8) are images."
    )
    text: LocalPath | None = Field(
        default=None,
        description="Or a file with a text on each line, or a table's column: `reviews.csv:text`.",
    )
    tasks: dict[Annotated[str, Field(min_length=1)], TaskSection] | None = Field(
        default=None,
        description="Downstream tasks by name. A path stands for `labels`, and with `dataset`, a "
        "list names data sets of the same images. Unless given, the data's own classes.",
    )
    groups: LocalPath | None = Field(
        default=None,
        description="A file with each sample's group, such as its patient. Every draw of training "
        "and test samples then keeps a group on one side, and `cka_debiased` leaves out "
        "pairs within a group.",
    )
    measures: Measures
    test_share: Number = Field(
        default=0.5,
        gt=0,
        lt=1,
        description="What is held out of data that have no test split: this share of each class of "
        "the first task, or of the groups.",
    )
    train_rows: RowLimit = Field(
        default=None, description="Fit heads on at most this many samples, or on `train_rows`."
    )
    test_rows: RowLimit = Field(
        default=None, description="Measure on at most this many samples, or on `test_rows`."
    )
    first_rows: bool = Field(
        default=False, description="Make those the first samples, and not a fixed random draw."
    )

    @field_validator("tasks", mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if isinstance(given, str | list):
            return dict.fromkeys(map(str, [given] if isinstance(given, str) else given))
        if isinstance(given, dict):
            return {k: {"labels": v} if isinstance(v, str) else v for k, v in given.items()}
        return given

    @model_validator(mode="after")
    def _one_kind_of_data(self) -> Self:
        if len(given := [key for key in DATA_KEYS if getattr(self, key)]) > 1:
            raise ValueError(f"{' and '.join(given)} each give the samples. Keep one.")
        return self

    @property
    def kind(self) -> str | None:
        """The key that gives the samples. Feature files can do without."""
        return next((key for key in DATA_KEYS if getattr(self, key)), None)

    def check(self, study: str, config: Shared) -> None:
        if study not in config.studies:
            return
        if not config.models:
            raise ValueError("studies: compare needs models. List yours under the key `models`.")
        require(self.models or (), config.models, "entry under models called", "compare.models: ")
        for name in self.models or config.models:
            model = config.models[name]
            if not name.strip():
                raise ValueError("models: a name is empty. Give each model one.")
            if self.kind is None and not model.features:
                raise ValueError(
                    f"compare: {name} needs samples to look at. Give one of {', '.join(DATA_KEYS)}."
                )
            if self.text and ADAPTERS[model.adapter].images_only:
                raise ValueError(f"compare.text: {name} takes images. Leave it out, or give those.")
        if self.dataset is not None:
            require([self.dataset], config.datasets, "data set", "compare.dataset: ")
        for name, task in (self.tasks or {}).items():
            if task.labels is None:
                self._check_own_classes(name, task, config)

    def _check_own_classes(self, name: str, task: TaskSection, config: Shared) -> None:
        where = f"compare.tasks.{name}: "
        if self.kind not in ("dataset", "images"):
            raise ValueError(f"{where}these samples have no classes of their own. Give labels.")
        if self.dataset is not None and task.groups is None:
            require([name], config.datasets, "data set", where)
            own, shown = (config.datasets[each].source for each in (name, self.dataset))
            if own != shown:
                raise ValueError(f"{where}it labels {own}, not {shown}. Choose another task.")
