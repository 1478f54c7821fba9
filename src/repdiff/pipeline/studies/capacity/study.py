"""How large a probe must be to read the generating factors from a representation."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.registry import Download
from repdiff.errors import InputError
from repdiff.pipeline.cache.jobs import File, Job
from repdiff.pipeline.jobs.models import OwnModels, slug
from repdiff.pipeline.jobs.planner import Planner, Study
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS
from repdiff.pipeline.studies.capacity.config import Capacity
from repdiff.probes.registry import ENTRIES, SYMMETRIC
from repdiff.report.presentation import CURVE_COLUMNS

# These take seconds and no GPU, so they share a job. Every other measurement has its own.
CLOSED_FORM = ("least_squares", "dci_linear", "compactness")
_OF_CLASSES = ("disentanglement", "data_curve")
_ON_THE_CPU = (*CLOSED_FORM, *_OF_CLASSES, "forest", "dci_forest")
_OWN_MODEL = "repdiff.pipeline.jobs.representations.own_model:encode"
_OWN_FEATURES = "repdiff.pipeline.jobs.representations.own_features:encode"


class CapacityJobs:
    """The planner of the study's jobs.

    Each method adds one job, with all the jobs that it needs.
    """

    def __init__(self, config: Capacity, planner: Planner) -> None:
        self.config, self.planner, self.models = config, planner, OwnModels(planner)
        self.book, self.data = planner.book, planner.data
        self.seeds = range(config.seeds or planner.config.seeds)

    def measure(self) -> Job:
        """Plan the study.

        All representations share their rows, and their probes' widths and budget.
        """
        config = self.config
        cases = [(dataset, name) for dataset in config.datasets for name in config.representations]
        return self.planner.measure(
            probes=[[*case, list(self._all_probes(*case))] for case in cases],
            networks=[
                [dataset, name, seed, self.network(dataset, name, seed)]
                for dataset, name in cases
                if (known := config.built_in(name)) and known.train
                for seed in self.seeds
            ],
            families=config.families,
            rivals=config.crossing,
        )

    def factors(self, name: str) -> Job:
        """Plan the store of a data set of factors, which is built in or the user's."""
        if own := self.config.own_datasets.get(name):
            arguments: dict[str, Any] = {"fit": own.fit, "categorical": own.categorical}
            arguments |= {"rows": self.config.rows, "shares": self.config.split}
            section = "capacity.own_datasets"
            return self.planner.own_data(section, name, own.files, "factors", **arguments)
        known = FACTOR_SETS[name]
        for file, url in known.files.items():
            if url is None and not (self.data.path / file).exists():
                raise InputError(
                    f"{self.data.path / file} is missing, and has no address to download it from. "
                    f"Fetch it through {known.homepage} and put it there."
                )
        if self.config.rows is None and not known.files:
            raise InputError(f"capacity.rows: say how many {name} to render, such as 2000.")
        downloads = [
            Download(file, url or "", known.md5s.get(file), keyed_by_url=True)
            for file, url in known.files.items()
        ]
        return self.book.add(
            "prepare_factors",
            name,
            [known.entry],
            entry=name,
            arguments=known.arguments,
            names=list(known.files),
            rows=self.config.rows,
            split=self.config.split,
            title=name,
            official_rows=known.official_rows,
            **self.data.locate(downloads),
        )

    def network(self, dataset: str, name: str, seed: int) -> Job:
        """Plan the training of one seed of a representation's network."""
        like, settings = self.config.representation(name)
        return self.book.add(
            "train_encoder",
            f"{dataset}-{name}-seed{seed}",
            [str(REPRESENTATIONS[like].train)],
            entry=like,
            factors=self.factors(dataset),
            settings=settings,
            seed=seed,
        )

    def features(self, dataset: str, name: str, seed: int) -> Job:
        """Plan the features of one representation of a data set."""
        if (known := self.config.built_in(name)) is None:
            return self._own_features(dataset, name, seed)
        like, settings = self.config.representation(name)
        weights: dict[str, Job | File] = {}
        if known.train:
            weights["model"] = self.network(dataset, name, seed)
        elif "repository" in settings and self.config.imagenet_weights:
            if not (path := Path(self.config.imagenet_weights)).is_file():
                raise InputError(
                    f"capacity.imagenet_weights: there is no file {path}. Fix the path, or remove "
                    "the key to have the weights downloaded."
                )
            weights["file"] = self.data.present(path)
        elif "repository" in settings:
            hub = {key: settings[key] for key in ("repository", "revision")}
            weights["model"] = self.book.add("fetch_weights", like, **hub)
        return self.book.add(
            "encode",
            f"{dataset}-{name}-seed{seed}" if known.seeded else f"{dataset}-{name}",
            [known.encode],
            entry=known.encode,
            factors=self.factors(dataset),
            layer=name,
            settings=settings,
            seed=seed,
            uses_torch=known.network,
            **weights,
        )

    def probes(self, dataset: str, name: str, seeds: Sequence[int], kinds: Sequence[str]) -> Job:
        """Plan one job that runs the families or analyses `kinds`, for these seeds."""
        features, config = self.features(dataset, name, seeds[0]), self.config
        measurements = [(ENTRIES[kind], config.probes.read_by(kind)) for kind in kinds]
        if dataset in FACTOR_SETS and (turns := FACTOR_SETS[dataset].turns):
            measurements += [
                (SYMMETRIC, config.probes.read_by(kind) | {"family": ENTRIES[kind], "turns": turns})
                for kind in kinds
                if kind in config.symmetric
            ]
        given = {}
        if own := config.own_datasets.get(dataset):
            key = f"capacity.own_datasets.{dataset}.factors"
            given["factors"] = self.data.part(own.files["factors"], key)
        return self.book.add(
            "probe",
            f"{features.name}-{'closed_form' if kinds[0] in CLOSED_FORM else kinds[0]}",
            [entry for entry, _ in measurements],
            features=features,
            factors=self.factors(dataset),
            given=given,
            accuracy=any(kind in (*config.accuracy, *_OF_CLASSES) for kind in kinds),
            seeds=seeds,
            measurements=measurements,
            uses_torch=kinds[0] not in _ON_THE_CPU,
        )

    def _all_probes(self, dataset: str, name: str) -> Iterator[Job]:
        kinds = [*self.config.families, *self.config.analyses]
        kinds += ["trace"] if name in self.config.traced else []
        groups = [[kind] for kind in kinds if kind not in CLOSED_FORM]
        groups.append([kind for kind in CLOSED_FORM if kind in kinds])
        # Where all seeds see the same features, their probes train together as one batch.
        known = self.config.built_in(name)
        seeded = known.seeded if known else len(self.models.seeds(name)) > 1
        for seeds in [[seed] for seed in self.seeds] if seeded else [list(self.seeds)]:
            yield from (self.probes(dataset, name, seeds, group) for group in groups if group)

    def _own_features(self, dataset: str, name: str, seed: int) -> Job:
        """Plan the features of an entry of `models`. Its checkpoint i is probed with seed i."""
        model, count = self.planner.config.models[name], len(self.models.seeds(name))
        if count not in (1, len(self.seeds)) and not (model.trained and count > len(self.seeds)):
            raise InputError(
                f"capacity.representations: {name} has {count} seeds, and the study has "
                f"{len(self.seeds)}. Set capacity.seeds to {count}."
            )
        planned = self.models.plan(name, seed)
        entry = _OWN_FEATURES if model.features else _OWN_MODEL
        return self.book.add(
            "encode",
            f"{dataset}-{planned.name if count > 1 else slug(name)}",
            [entry, *planned.code],
            entry=entry,
            factors=self.factors(dataset),
            layer=name,
            settings={"layer": self.models.layers(name)[-1]},
            seed=seed,
            uses_torch=not model.features,
            own_model=planned.settings,
        )


STUDY = Study(
    name="capacity",
    title="Loss–capacity curves",
    description="Loss–capacity curves of representations.",
    question="How large must a probe be to read the generating factors?",
    by_default=True,
    own_models=True,
    finding=".findings:finding",
    section=Capacity,
    plan=lambda section, planner: CapacityJobs(section, planner).measure(),
    measure=".measure:measure_capacity",
    columns=CURVE_COLUMNS,
    always_shown=("measures",),
    size=".tables:describe_size",
    curves=".figures:curves",
)
