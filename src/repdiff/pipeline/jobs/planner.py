"""What a folder under `studies/` declares, and the shared jobs from which it makes its plan."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from repdiff.datasets.registry import SOURCES, LabelledSource
from repdiff.errors import InputError, error_context
from repdiff.measures.registry import is_entry
from repdiff.pipeline.cache.digests import compute_once
from repdiff.pipeline.cache.jobs import Job, JobBook
from repdiff.pipeline.jobs.config import Pairwise, Shared
from repdiff.pipeline.jobs.data import DataFolder
from repdiff.pipeline.jobs.pinned import REGISTRIES
from repdiff.report.presentation import PAIR_COLUMNS, Presentation
from repdiff.settings import Section, require
from repdiff.training.config import Attack, Training


@dataclass(frozen=True)
class Planner:
    """The planner of one `study`, whose measuring job calls `entry`.

    A method that returns a job adds it to the book, with all the jobs that it needs.
    """

    config: Shared
    book: JobBook
    data: DataFolder
    study: str
    entry: str
    _surveyed: dict[str, LabelledSource] = field(default_factory=dict)

    @property
    def seeds(self) -> range:
        return range(self.config.seeds)

    def measure(self, *code: str, **arguments: Any) -> Job:
        """Add the study's last job. A job among the arguments arrives as its place in the cache."""
        # Measures are found through their registry as a job runs, so all count as its code.
        listed = getattr(getattr(self.config, self.study, None), "measures", ())
        entries = [self.entry, "repdiff.measures", *filter(is_entry, listed), *code]
        return self.book.add("measure", self.study, entries, entry=self.entry, arguments=arguments)

    def images(self, source_name: str, **altered: float) -> Job:
        """Add the job that stores the user's images, or a built-in source, altered if asked."""
        if source_name not in SOURCES:
            self.source(source_name)
            return self._own_images(source_name)
        source, name = SOURCES[source_name], source_name + _suffix(altered)
        if self.source(source_name) != source:
            altered["side"] = self.source(source_name).image_shape[1]
        return self.book.add(
            "prepare",
            name,
            [source.entry],
            entry=source_name,
            **({"altered": altered} if altered else {}),
            title=source_name,
            official_rows=source.train_rows + source.test_rows,
            **self.data.locate(source.downloads, source.unpacked),
        )

    def source(self, name: str) -> LabelledSource:
        """Return a source's classes, shape and rows. The user's labels are read for that, once."""
        if name not in SOURCES and name not in self._surveyed:
            job = self._own_images(name)
            # Under an adopted key alone, this would be what an earlier release's readers found.
            found = compute_once(f"{job.key}-classes", self.data.cache_dir, lambda: _survey(job))
            self._surveyed[name] = LabelledSource(
                title=name,
                entry=REGISTRIES["prepare_own"]["labelled"],
                classes=tuple(found["classes"]),
                image_shape=tuple(found["image_shape"]),
                train_rows=found["rows"]["train"],
                test_rows=found["rows"]["test"],
                flippable=self.config.flippable(name),
            )
        return self.config.built_in(name) if name in SOURCES else self._surveyed[name]

    def relabel(self, name: str) -> list[int]:
        """Return the label that the data set `name` gives to each class of its source."""
        dataset = self.config.datasets[name]
        classes = self.source(dataset.source).classes
        try:
            return dataset.relabel(classes)
        except ValueError as error:
            raise InputError(f"datasets.{name}: {error}") from None

    def groups(self, dataset: str, key: str) -> list[list[str]]:
        """Return the source's classes for each label of the data set that `key` names."""
        require([dataset], self.config.datasets, "data set", f"{key}: ")
        relabel, source = self.relabel(dataset), self.source(self.config.datasets[dataset].source)
        labelled = list(zip(source.classes, relabel, strict=True))
        return [[n for n, own in labelled if own == label] for label in range(max(relabel) + 1)]

    def own_data(
        self, section: str, name: str, files: Mapping[str, str], kind: str, **arguments: Any
    ) -> Job:
        """Add the job that stores the user's data set, whose `kind` is `labelled` or `factors`."""
        key = f"{section}.{name}"
        return self.book.add(
            "prepare_own",
            name,
            [REGISTRIES["prepare_own"][kind]],
            entry=kind,
            key=key,
            given={role: self.data.part(path, f"{key}.{role}") for role, path in files.items()},
            arguments=arguments,
            title=name,
            official_rows=None,
            status="unverifiable",
        )

    def model(self, name: str, seed: int, recipe: str | None = None, **changes: float) -> Job:
        """Add a training. `changes` are keys of `training`, or else alter its images."""
        config, dataset = self.config, self.config.datasets[name]
        relabel, shape = self.relabel(name), self.source(dataset.source).image_shape
        altered = {k: value for k, value in changes.items() if k not in Training.model_fields}
        return self.book.add(
            "train",
            self._name(name, seed, recipe, _suffix(changes)),
            config.network.code,
            dataset=name,
            images=self.images(dataset.source, **altered),
            relabel=relabel,
            train_rows=config.train_rows,
            network=config.network.built_for(shape, max(relabel) + 1),
            recipe=config.recipe_for(name, recipe)
            | {k: changes[k] for k in changes.keys() - altered},
            seed=seed,
        )

    def features(self, name: str, seed: int, source: str, recipe: str | None = None) -> Job:
        return self.features_of(self.model(name, seed, recipe), source)

    def features_of(self, model: Job, source: str, **altered: float) -> Job:
        return self.book.add(
            "extract",
            f"{model.name}-on-{source}",
            self.config.network.code,
            model=model,
            images=self.images(source, **altered),
            rows={"train": self.config.train_rows, "test": self.config.test_rows},
        )

    def head(self, name: str, seed: int, task: str, recipe: str | None = None) -> Job:
        return self.head_on(
            self.features(name, seed, self.config.datasets[task].source, recipe), task
        )

    def head_on(self, features: Job, task: str, **altered: float) -> Job:
        source = self.config.datasets[task].source
        return self.book.add(
            "fit_head",
            f"{features.name.removesuffix(f'-on-{source}')}-for-{task}",
            features=features,
            images=self.images(source, **altered),
            rows={"train": self.config.train_rows, "test": self.config.test_rows},
            relabel=self.relabel(task),
            head=self.config.head.model_dump(),
        )

    def fit(self, name: str, seed: int, recipe: str) -> Job:
        """Add the job that scores a model on its training images: an attack that moves nothing."""
        return self.book.add(
            "attack",
            f"{self._name(name, seed, recipe)}-on-train",
            self.config.network.code,
            model=self.model(name, seed, recipe),
            images=self.images(self.config.datasets[name].source),
            relabel=self.relabel(name),
            split="train",
            rows=self.config.train_rows,
            attack={"epsilon": 0, "steps": 0, "step_size": 0},
        )

    def attack(self, name: str, seed: int, recipe: str, attack: Attack) -> Job:
        return self.book.add(
            "attack",
            self._name(name, seed, recipe),
            self.config.network.code,
            model=self.model(name, seed, recipe),
            images=self.images(self.config.datasets[name].source),
            relabel=self.relabel(name),
            rows=attack.rows or self.config.test_rows,
            attack=attack.model_dump(exclude={"rows"}),
        )

    def pairs(
        self, study: Pairwise, pairs: list[tuple[str, str]], recipe: str | None = None
    ) -> dict[str, Any]:
        """Add what a study of pairs needs, and return the arguments of `measure_pairs`."""
        study.check_images(self.study, self.config, self.source)
        source, seeds = self.config.datasets[study.tasks[0]].source, self.seeds
        return {
            # Equal seeds share an initialisation, which makes two models alike: they never meet.
            "pairs": [[a, b, *two] for a, b in pairs for two in permutations(seeds, 2)],
            **self.config.measuring(study.measures),
            "features": {
                a: [self.features(a, seed, source, recipe) for seed in seeds] for a in study.models
            },
            "heads": [
                [task, {a: [self.head(a, s, task, recipe) for s in seeds] for a in study.models}]
                for task in study.tasks
            ],
        }

    def _name(self, name: str, seed: int, recipe: str | None, more: str = "") -> str:
        """Name a model. A recipe that changes nothing shares the other studies' model."""
        shared = self.config.recipe_for(name, recipe) == self.config.recipe_for(name)
        return f"{name}{more}-seed{seed}" if shared else f"{name}-{recipe}{more}-seed{seed}"

    def _own_images(self, name: str) -> Job:
        own = self.config.datasets[name]
        arguments = {"fit": own.fit, "test_share": own.test_share}
        return self.own_data("datasets", name, own.files, "labelled", **arguments)


def _suffix(changes: Mapping[str, float]) -> str:
    return "".join(f"-{key}{value:g}" for key, value in changes.items())


def _survey(job: Job) -> dict[str, Any]:
    # Imported here, since a plan that has seen these files before needs no NumPy or pandas.
    from repdiff.datasets.own_labelled import survey
    from repdiff.readers.location import resolve_paths

    settings = json.loads(job.spec)["settings"]
    paths = {file.identity: file.path for file in job.files}
    # The job itself warns, and its warnings are recorded.
    with error_context(settings["key"]), warnings.catch_warnings(action="ignore"):
        return survey(resolve_paths(settings["given"], paths), **settings["arguments"])


@dataclass(frozen=True, kw_only=True)
class Study(Presentation):
    """Code that jobs run is named and not imported, so that it counts in their keys alone.

    A name that starts with a dot, such as `.measure:rows`, is within the study's folder.
    """

    # Its keys, which stand under its name in the configuration. Each needs a default. Its method
    # `check(name, config)`, if it has one, raises ValueError unless the other keys fit these.
    section: type[Section]
    # Takes that section, and returns `planner.measure(**arguments)`.
    plan: Callable[[Any, Planner], Job]
    # Takes the cache's folder and those arguments, and returns a data frame.
    measure: str
    # Whether it runs when the configuration lists no studies.
    by_default: bool = False
    # Whether it can take the entries of `models`.
    own_models: bool = False
    # Takes what `jobs.collection.trained_heads_to_show` takes, and yields ShownHeads.
    thumbnails: str = ""

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            if isinstance(value, str) and value.startswith("."):
                object.__setattr__(self, key, f"repdiff.pipeline.studies.{self.name}{value}")


@dataclass(frozen=True, kw_only=True)
class StudyOfPairs(Study):
    """One that measures `Planner.pairs`, and shows them in one table and one figure."""

    by_default: bool = True
    measure: str = "repdiff.pipeline.jobs.pairwise:measure_pairs"
    columns: tuple[str, ...] = PAIR_COLUMNS
    tables: str = "repdiff.report.tables:of_pairs"
    figures: str = "repdiff.report.figures:of_pairs"
    finding: str = "repdiff.report.findings:of_pairs"
    curves: str = "repdiff.report.figures:of_models"
    orderings: str = ".orderings:ORDERINGS"
    thumbnails: str = "repdiff.pipeline.jobs.collection:trained_heads_to_show"
