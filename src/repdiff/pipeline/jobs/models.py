"""A user's model as part of any job: its settings, its code, and the jobs and files behind it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from repdiff.checksums import digest
from repdiff.errors import InputError
from repdiff.models.config import ModelSection
from repdiff.models.registry import ADAPTERS
from repdiff.pipeline.jobs.planner import Planner
from repdiff.settings import require

_PASSED_ON = {"pool", "dtype", "batch_size", "arguments", "image_size", "mean", "std", "preprocess"}
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


@dataclass(frozen=True)
class ModelPlan:
    """One seed. A job lists `code`, and gives `settings` to `spec.spec_from_settings`."""

    name: str
    settings: dict[str, Any]
    code: list[str]


def slug(name: str) -> str:
    """Make a name for paths. It is the name itself if that is plain, and no two names share one."""
    plain = re.sub(r"[^a-z0-9_]+", "_", name.lower()).strip("_")[:40]
    return name if plain == name else f"{plain or 'model'}.{digest(name)[:8]}"


class OwnModels:
    """The entries of `models`, by name."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.config, self.data = planner, planner.config, planner.data

    def seeds(self, name: str) -> range:
        model = self.config.models[name]
        if model.trained:
            return range(model.seeds or self.config.seeds)
        return range(max(1, len(model.checkpoints or model.features or [])))

    def layers(self, name: str, otherwise: Sequence[str] | None = None) -> list[str]:
        """List the layers as they are written. Only a job can tell what a star stands for."""
        model = self.config.models[name]
        shared = None if model.features else otherwise
        return list(model.layers or shared or [model.default_layer])

    def maybe_arrays(self, name: str, seed: int, shared: Sequence[str] | None) -> dict[str, Any]:
        """Pass on the layers that may be arrays of a feature file, as only a job can tell."""
        model, key = self.config.models[name], f"models.{name}.features"
        if not (shared and model.features) or model.layers:
            return {}
        named = self.data.part(model.features[seed], key)["member"]
        return {} if named else {"maybe_arrays": list(shared)}

    def classes(self, name: str) -> list[list[str]] | None:
        """List, for each of the model's own outputs, the classes that it stands for."""
        model = self.config.models[name]
        if isinstance(model.classes, list):
            return [[label] for label in model.classes]
        dataset = model.trained or model.classes
        return None if dataset is None else self.planner.groups(dataset, f"models.{name}")

    def plan(self, name: str, seed: int) -> ModelPlan:
        model, key = self.config.models[name], f"models.{name}"
        classes, adapter = self.classes(name), ADAPTERS[model.adapter]
        settings = model.model_dump(include={*_PASSED_ON, "max_tokens"}, exclude_defaults=True)
        settings |= {"name": name, "adapter": model.adapter, "outputs": classes and len(classes)}
        code = [f"{adapter.module}:load", *filter(None, [model.function, model.preprocess])]
        if model.features:
            part = self.data.part(model.features[seed], f"{key}.features")
            if (array := part["member"]) and model.layers:
                raise InputError(f"{key}: layers names the file's arrays. Remove it or :{array}.")
            arrays = {name: name for name in model.layers or ()} or {model.default_layer: array}
            settings |= {"file": part["file"], "source": {"arrays": arrays, "as": part["suffix"]}}
        elif model.trained:
            recipe = model.recipe
            require([] if recipe is None else [recipe], self.config.recipes, "recipe", f"{key}: ")
            job = self.planner.model(model.trained, seed, recipe)
            source = self.planner.source(self.config.datasets[model.trained].source)
            settings |= {"made": job, "image_size": source.image_shape[1:]}
            code += json.loads(job.spec)["entries"]
        elif adapter.source_is_file:
            path = getattr(model, model.adapter)
            settings["file"] = self.data.own(path, f"{key}.{model.adapter}")
        else:
            settings |= {"source": getattr(model, model.adapter), **self._find_weights(name, model)}
        if model.checkpoints:
            settings["file"] = self.data.own(model.checkpoints[seed], f"{key}.checkpoints")
        if model.reads:
            settings["reads"] = [self.data.own(path, f"{key}.reads") for path in model.reads]
        return ModelPlan(f"{slug(name)}-seed{seed}", settings, code)

    def _find_weights(self, name: str, model: ModelSection) -> dict[str, Any]:
        """Name the user's folder of pretrained weights, or the job that fetches them, if any."""
        source, entry = getattr(model, model.adapter), ADAPTERS[model.adapter].fetch
        fetching = {"name": source, "revision": model.revision}
        if model.huggingface:
            if find_spec("transformers") is None:
                raise InputError(
                    f"models.{name}: a huggingface model needs the transformers library, which is "
                    "not installed. Run: pip install transformers"
                )
            folder = Path(source).expanduser()
            if folder.exists() or not _REPOSITORY.fullmatch(source):
                return {"source": None, "folder": self.data.own(str(folder), f"models.{name}")}
            # Checkpoints need only its preprocessing.
            fetching["weights"] = not model.checkpoints
        elif model.checkpoints or not model.pretrained:
            return {}
        if entry is None:
            return {}
        add = self.planner.book.add
        job = add("fetch_model", slug(source), [entry], adapter=model.adapter, arguments=fetching)
        return {"made": job}
