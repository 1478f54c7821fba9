"""The user's own models and feature files, each layer of one against each of another."""

from functools import cached_property
from itertools import combinations, combinations_with_replacement, product
from pathlib import Path
from typing import Any

from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.pipeline.cache.digests import compute_once
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.jobs.config import HEAD_MEASURES, check_row_limits
from repdiff.pipeline.jobs.models import OwnModels
from repdiff.pipeline.jobs.planner import Planner, Study
from repdiff.pipeline.studies.compare.config import Compare, TaskSection
from repdiff.readers.folders import ImageFolder, list_images
from repdiff.report.presentation import PAIR_COLUMNS


class CompareJobs:
    """Each method returns one job, and adds it to the book with all the jobs that it needs."""

    def __init__(self, study: Compare, planner: Planner) -> None:
        self._study, self.planner, self.models = study, planner, OwnModels(planner)
        self.config, self.book, self.data = planner.config, planner.book, planner.data
        self._names = study.models or list(self.config.models)
        self._source = study.dataset and self.config.datasets[study.dataset].source

    def measure(self) -> Job:
        """Every two models, and every model against its own other seeds, in all their layers."""
        measures = self._study.measures
        if not self._tasks:
            measures = [name for name in measures if name not in HEAD_MEASURES]
            if measures != self._study.measures and "measures" in self._study.model_fields_set:
                raise InputError(
                    "compare.measures: td_cls and td_soft compare heads, and there is no task to "
                    "fit one to. Add compare.tasks, or leave those measures out."
                )
        measuring = self.config.measuring(measures)
        if self._source:
            source, most = self.planner.source(self._source), self._samples["rows"]["test"]
            check_row_limits("compare", measuring["options"], source, most, "compare.test_rows")
        labels = self.labels()
        self._check_row_order()
        runs = [(name, seed) for name in self._names for seed in self.models.seeds(name)]
        return self.planner.measure(
            pairs=self._pairs(),
            features=[[*run, self.features(*run)] for run in runs],
            heads=[[*run, self.heads(*run)] for run in runs if self._tasks],
            grouped_samples=labels if self._study.groups else None,
            **measuring,
        )

    def labels(self) -> Job:
        """The study's data set: which samples there are, and their label in each task."""
        source = self._source
        return self.book.add(
            "label_samples",
            "compare",
            samples=self._samples,
            classes=source and self.planner.source(source).classes,
            tasks=[{"name": name, **task} for name, task in self._tasks.items()],
            title=source or self._samples["title"],
            official_rows=None,
            status="unverifiable",
        )

    def features(self, name: str, seed: int) -> Job:
        """Of the tasks, it depends at most on the first, so one more reads no model again."""
        plan = self.models.plan(name, seed)
        return self.book.add(
            "read_layers",
            plan.name,
            plan.code,
            model=plan.settings,
            layers=self.models.layers(name, self._study.layers),
            samples=self._what_decides_the_split,
            uses_torch=not self.config.models[name].features,
            **self.models.maybe_arrays(name, seed, self._study.layers),
        )

    def heads(self, name: str, seed: int) -> Job:
        features = self.features(name, seed)
        return self.book.add(
            "fit_layer_heads",
            features.name,
            model=name,
            features=features,
            labels=self.labels(),
            head=self.config.head.model_dump(),
            classes=self.models.classes(name),
            declared=self.config.models[name].classes is not None,
        )

    def _check_row_order(self) -> None:
        """Refuse a file without ids that could follow either of two others, before any work."""
        study, features = self._study, self._feature_files
        tasks = (study.tasks or {}).items()
        columns = {task.labels: f"compare.tasks.{name}" for name, task in tasks if task.labels}
        columns |= {study.groups: "compare.groups"} if study.groups else {}
        inputs: Any = (getattr(study, study.kind), study.kind) if study.kind else None
        files = features | columns | ({inputs[0]: f"compare.{study.kind}"} if inputs else {})
        # An ambiguity needs three files: two in different orders, and one without ids.
        if len(files) < 3:
            return
        arguments = inputs, list(features), list(columns), study.layers

        def check() -> bool:
            # Imported here, since a plan that has seen these files before needs no NumPy or pandas.
            from repdiff.pipeline.studies.compare.row_order import check_row_order

            return check_row_order(*arguments)

        identities = [self.data.part(path, key)["file"].identity for path, key in files.items()]
        compute_once(digest(["row order", arguments, identities]), self.data.cache_dir, check)

    @cached_property
    def _tasks(self) -> dict[str, dict[str, Any]]:
        study, tasks = self._study, self._study.tasks
        if tasks is None and study.dataset:
            tasks = {study.dataset: TaskSection()}
        elif tasks is None and study.images:
            tasks = {"class": TaskSection()} if len(self._folder.classes) > 1 else {}
        return {name: self._task(name, task) for name, task in (tasks or {}).items()}

    def _task(self, name: str, task: TaskSection) -> dict[str, Any]:
        key = f"compare.tasks.{name}"
        if task.labels:
            return {"labels": self.data.part(task.labels, key), "groups": task.groups}
        named = self._study.dataset and task.groups is None
        return {"labels": None, "groups": self.planner.groups(name, key) if named else task.groups}

    @cached_property
    def _samples(self) -> dict[str, Any]:
        """The settings of `open_samples` and `split_samples`."""
        study, config = self._study, self.config
        rows = {"test": study.test_rows or config.test_rows}
        if self._tasks:
            rows["train"] = study.train_rows or config.train_rows
        kind = study.kind or ("labels" if self._tasks else "features")
        settings = {"kind": kind, "rows": rows, "first": study.first_rows}
        if study.groups:
            settings["groups"] = self.data.part(study.groups, "compare.groups")
        if self._source:
            return settings | {"store": self.planner.images(self._source)}
        key, path = self._leading_file()
        part = self.data.part(path, key)
        own = {"key": key, "given": part, "title": Path(part["file"].path).resolve().name}
        if kind == "labels":
            # The first has the ids, and the two together show duplicates.
            for name, (path, key) in zip(
                ("features", "second_features"), self._feature_files.items(), strict=False
            ):
                own[name] = self.data.part(path, key)
        if not study.kind:
            own |= self.models.maybe_arrays(self._names[0], 0, study.layers)
        if self._tasks and not (study.images and self._folder.splits):
            name, task = next(iter(self._tasks.items()))
            own |= {"hold_out": {"share": study.test_share, "task": task}, "first_task": name}
        return settings | own

    @cached_property
    def _what_decides_the_split(self) -> dict[str, Any]:
        """Those settings, without what only names things, or what only heads use."""
        unused = ["title", "first_task"] + ["groups"] * ("hold_out" not in self._samples)
        return {key: value for key, value in self._samples.items() if key not in unused}

    @cached_property
    def _folder(self) -> ImageFolder:
        return list_images(self.data.own(str(self._study.images), "compare.images").path)

    def _leading_file(self) -> tuple[str, str]:
        """The file whose rows are the samples. Without inputs, one of labels or features."""
        study = self._study
        if study.kind:
            return f"compare.{study.kind}", getattr(study, study.kind)
        for task, given in (study.tasks or {}).items():
            return f"compare.tasks.{task}", str(given.labels)
        path, key = next(iter(self._feature_files.items()))
        return key, path

    @cached_property
    def _feature_files(self) -> dict[str, str]:
        """Map the path of the first layer in each file of features to its key in the config."""
        models = {name: self.config.models[name] for name in self._names}
        return {
            ":".join([file, *(model.layers or ())[:1]]): f"models.{name}.features"
            for name, model in models.items()
            for file in model.features or ()
        }

    def _pairs(self) -> list[tuple[str, str, int, int]]:
        pairs = []
        for a, b in combinations_with_replacement(self._names, 2):
            first, second = self.models.seeds(a), self.models.seeds(b)
            if a != b and self._study.pairing == "matched":
                if len(first) != len(second):
                    raise InputError(
                        f"compare.pairing: {a} has {len(first)} checkpoint(s) and {b} has "
                        f"{len(second)}, so they cannot be matched. Give all equally many."
                    )
                pairs += [(a, b, i, j) for i, j in zip(first, second, strict=True)]
                continue
            seeds = combinations(first, 2) if a == b else product(first, second)
            # The workflow starts equal seeds from equal weights, which makes two models alike.
            apart = self.config.models[a].trained and self.config.models[b].trained
            pairs += [(a, b, i, j) for i, j in seeds if i != j or not apart]
        # Different models come first. A lone one is compared with itself, layer by layer.
        alone = (self._names[0], self._names[0], 0, 0)
        return sorted(pairs, key=lambda pair: pair[0] == pair[1]) or [alone]


STUDY = Study(
    name="compare",
    title="Your models",
    description="The entries of `models`, by pairs.",
    question="Do these models make the same decisions, and which of their layers are alike?",
    own_models=True,
    finding=".findings:finding",
    section=Compare,
    plan=lambda section, planner: CompareJobs(section, planner).measure(),
    measure=".measure:measure_models",
    columns=(*PAIR_COLUMNS, "layer_a", "layer_b"),
    size=".tables:describe_size",
    thumbnails=".thumbnails:heads_to_show",
)
