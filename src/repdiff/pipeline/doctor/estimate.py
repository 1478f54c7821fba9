"""The time and the disk that each job of a plan will take, from its settings and timings."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from repdiff.models.architectures.convnet import SIDE
from repdiff.pipeline.cache.jobs import Job
from repdiff.pipeline.cache.rules import FOLDERS
from repdiff.pipeline.doctor.throughput import NetworkTiming, Throughput
from repdiff.pipeline.jobs.planner import Planner
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.plan.states import share_saved
from repdiff.pipeline.run_progress import STAGES, stage_of
from repdiff.probes.batches import room_on
from repdiff.probes.fitting import members_at_once
from repdiff.probes.stack import parameter_count
from repdiff.training.classifier import MONITORED_ROWS
from repdiff.training.recipe import Recipe

# These take little beside the rest, or as long as the network makes them.
UNCOUNTED = ("measure", "label_samples", "fetch_weights", "fetch_model")
Settings = Mapping[str, Any]
# What any job takes to start and to keep its books, and how often a head reads its rows.
_JOB_SECONDS, _HEAD_PASSES = 0.5, 1000
# With fewer, a pass waits for memory and gets no faster.
_FEWEST_CLASSES = 16


@dataclass(frozen=True)
class Cost:
    """The time that some work takes, and the bytes that it leaves before compression."""

    seconds: float = 0.0
    size: float = 0.0


def list_costly_jobs(plan: Plan) -> list[Job]:
    """Return the jobs that are due, except those of `UNCOUNTED` rules."""
    due = plan.progress.due
    return [job for job in plan.book.of(*FOLDERS) if job in due and job.rule not in UNCOUNTED]


def estimate_stages(
    plan: Plan, jobs: Sequence[Job], throughput: Throughput, announce: Callable[[str], None]
) -> dict[str, list[Cost | None]]:
    """Estimate each job, and group them by stage. `announce` is told each job's stage first."""
    estimator, found = Estimator(plan, throughput), defaultdict(list)
    for job in jobs:
        announce(stage := stage_of(job.rule))
        found[stage].append(estimator.estimate(job))
    return {stage: found[stage] for stage in STAGES if stage in found}


class _UnknownError(Exception):
    """A cost depends on a user's model or factors, which only their own jobs open."""


class Estimator:
    """It estimates the jobs of one plan, with a private method named after each rule."""

    def __init__(self, plan: Plan, throughput: Throughput) -> None:
        self._plan, self._throughput = plan, throughput
        self._jobs = {job.place: job for job in plan.book.of(*FOLDERS)}
        self._source = Planner(plan.config, plan.book, plan.data, "", "").source

    def estimate(self, job: Job) -> Cost | None:
        """Estimate what is left of a job, or return None if that depends on a user's code."""
        try:
            whole = getattr(self, f"_{job.rule}", _unknown)(job, self._settings(job.place))
        except _UnknownError:
            return None
        left = 1 - share_saved(self._plan, job)
        return Cost(_JOB_SECONDS + left * whole.seconds, whole.size)

    def _settings(self, place: str) -> Settings:
        # A kept model may come from a data set that is no job of this plan.
        return json.loads((self._jobs.get(place) or _unknown()).spec)["settings"]

    def _rows(self, images: str, train: int | None, test: int | None) -> tuple[int, int]:
        source = self._source(_source_of(self._jobs.get(images) or _unknown()))
        most = source.train_rows, source.test_rows
        return min(train or most[0], most[0]), min(test or most[1], most[1])

    def _classifier(self, model: str) -> NetworkTiming:
        settings = self._settings(model)
        source = self._source(self._plan.config.datasets[settings["dataset"]].source)
        recipe = Recipe(**settings["recipe"])
        return self._throughput.classifier(settings["network"], recipe, source.image_shape)

    def _prepare(self, job: Job, settings: Settings) -> Cost:
        if settings.get("key", "").startswith("capacity."):
            _unknown()
        source = self._source(_source_of(job))
        return Cost(size=(source.train_rows + source.test_rows) * math.prod(source.image_shape))

    _prepare_own = _prepare

    def _train(self, job: Job, settings: Settings) -> Cost:
        timing, recipe = self._classifier(job.place), Recipe(**settings["recipe"])
        train, test = self._rows(settings["images"], settings["train_rows"], None)
        step = timing.training + timing.attack * recipe.pgd_steps * bool(recipe.pgd_epsilon)
        scored = (recipe.epochs - 1) * min(test, MONITORED_ROWS) + test
        return Cost(recipe.epochs * train * step + scored * timing.inference, 4 * timing.parameters)

    def _attack(self, _job: Job, settings: Settings) -> Cost:
        timing = self._classifier(settings["model"])
        rows = self._rows(settings["images"], *[settings["rows"]] * 2)["split" not in settings]
        return Cost(rows * (settings["attack"]["steps"] * timing.attack + 2 * timing.inference))

    def _extract(self, _job: Job, settings: Settings) -> Cost:
        timing = self._classifier(settings["model"])
        rows = sum(self._rows(settings["images"], **settings["rows"]))
        return Cost(rows * timing.inference, 4 * rows * timing.features)

    def _fit_head(self, _job: Job, settings: Settings) -> Cost:
        width = self._classifier(self._settings(settings["features"])["model"]).features
        (train, test), classes = (
            self._rows(settings["images"], **settings["rows"]),
            max(settings["relabel"]) + 1,
        )
        return Cost(
            _HEAD_PASSES * train * width * classes * self._throughput.product, 8 * test * classes
        )

    def _factors(self, place: str) -> tuple[list[float], int, int]:
        """Return the rows of each split, the channels and the number of factors."""
        settings = self._settings(place)
        if (arguments := settings["arguments"]).get("factors") is None:
            _unknown()
        grid = math.prod(factor["size"] for factor in arguments["factors"])
        rows = min(settings["rows"] or grid, grid)
        channels = arguments.get("channels", 3 if "mpi3d" in settings["entry"] else 1)
        return [share * rows for share in settings["split"]], channels, len(arguments["factors"])

    def _prepare_factors(self, job: Job, _settings: Settings) -> Cost:
        rows, channels, _ = self._factors(job.place)
        return Cost(size=sum(rows) * channels * SIDE**2)

    def _train_encoder(self, _job: Job, settings: Settings) -> Cost:
        (rows, channels, _), own = self._factors(settings["factors"]), settings["settings"]
        timing = self._throughput.encoder(own, channels)
        seconds = own["steps"] * own["batch_size"] * timing.training + rows[1] * timing.inference
        return Cost(seconds * own.get("rounds", 1), 4 * timing.parameters)

    def _encoded(self, settings: Settings) -> tuple[int, Cost]:
        """Return a representation's width, and the cost of a row."""
        _, channels, factors = self._factors(settings["factors"])
        if "own_model" in settings:
            _unknown()
        if settings["uses_torch"]:
            timing = self._throughput.encoder(settings["settings"], channels)
            return timing.features, Cost(timing.inference, 4 * timing.features)
        if settings["entry"].endswith(":raw"):
            return channels * SIDE**2, Cost(size=channels * SIDE**2)
        return factors, Cost(size=4 * factors)

    def _encode(self, _job: Job, settings: Settings) -> Cost:
        rows, (_, each) = sum(self._factors(settings["factors"])[0]), self._encoded(settings)
        return Cost(rows * each.seconds, rows * each.size)

    def _probe(self, job: Job, settings: Settings) -> Cost:
        rows, _, factors = self._factors(settings["factors"])
        width = self._encoded(self._settings(settings["features"]))[0]
        probing = _Probing(
            self._throughput, rows, width, factors, len(settings["seeds"]), settings["accuracy"]
        )
        if job.name.endswith("-closed_form"):
            # The closed forms of one job share a decomposition.
            return Cost(probing.decomposition)
        return Cost(sum(probing.seconds(*each) for each in settings["measurements"]))


@dataclass(frozen=True)
class _Probing:
    """The probes of one job. With `accuracy`, as many again classify."""

    throughput: Throughput
    rows: Sequence[float]
    width: int
    factors: int
    seeds: int
    accuracy: bool

    @property
    def decomposition(self) -> float:
        short = min(self.rows[0], self.width)
        return (sum(self.rows) * self.width * short + 5 * short**3) * self.throughput.product

    def seconds(self, entry: str, own: Settings) -> float:
        if "family" in own:
            family = {key: value for key, value in own.items() if key != "family"}
            return replace(self, accuracy=False).seconds(own["family"], family)
        if (kind := entry.partition(":")[2]) == "disentanglement":
            # It sorts each feature once for each factor, as a level of a tree does.
            rows = min(self.rows[0], own["disentanglement_rows"])
            return self.factors * rows * self.width * self.throughput.tree
        if kind == "data_curve":
            # The smaller heads of a curve see as many rows again as its largest.
            rows, heads = 2 * min(self.rows[0], own["data_rows"]), self.seeds * self.factors
            classes = max(own["data_bins"], _FEWEST_CLASSES)
            return heads * _HEAD_PASSES * rows * self.width * classes * self.throughput.product
        if "trees" in own:
            rows = min(self.rows[0], own["forest_rows"])
            levels = sum(min(depth, 1.5 * math.log2(rows)) for depth in own["depths"])
            columns = self.width**0.5 if own["split_features"] == "sqrt" else self.width
            trees = self.seeds * self.factors * own["trees"] * (1 + self.accuracy)
            return trees * levels * rows * columns * self.throughput.tree
        members = self.seeds * len(own["learning_rates"])
        if kind == "trace":
            hidden = [(), (own["trace_multiplier"] * self.factors,) * 2]
            steps, checks = own["trace_steps"], own["trace_points"]
            each = (self._stack(self.width, h, members, own, steps, checks) for h in hidden)
            return self.decomposition + 2 * sum(each)
        steps = own["steps"] or own["epochs"] * self.rows[0] / own["batch_size"]
        if kind == "fourier":
            stacks = [(count, ()) for count in own["fourier_features"]] * len(own["bandwidths"])
            stacks, members = stacks * self.seeds, members // self.seeds
        else:
            widths = [round(m * self.factors) for m in own.get("width_multipliers", ())]
            stacks = [(self.width, ()), *((self.width, (width, width)) for width in widths)]
            members *= self.factors if kind == "mlp_per_factor" else 1
        each = (self._stack(*stack, members, own, steps, own["checks"]) for stack in stacks)
        return sum(each) * (1 + self.accuracy)

    def _stack(
        self,
        inputs: int,
        hidden: Sequence[int],
        members: int,
        own: Settings,
        steps: float,
        checks: int,
    ) -> float:
        (step, parameter), batch = self.throughput.probe_step, own["batch_size"]
        sizes, device = (inputs, *hidden, self.factors), self.throughput.device
        # Scoring a row takes a third of the work of learning from it.
        row = parameter * parameter_count(sizes)
        seconds = members * row * (steps * batch + checks * self.rows[1] / 3)
        if 4 * self.rows[0] * inputs > room_on(device):
            lifting = parameter * self.width * inputs / 3 if inputs != self.width else 0
            seconds += members * steps * batch * (self.width * self.throughput.feeding + lifting)
        return seconds + steps * step * math.ceil(members / members_at_once(sizes, batch, device))


def _source_of(images: Job) -> str:
    """Name the source of a job's images. That of an altered copy comes before a hyphen."""
    return images.name.partition("-")[0] if images.rule == "prepare" else images.name


def _unknown(*_: object) -> Any:
    raise _UnknownError
