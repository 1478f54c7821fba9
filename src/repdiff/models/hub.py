"""A model's files from the Hugging Face hub."""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, RepositoryNotFoundError
from huggingface_hub.utils import tqdm

from repdiff.errors import InputError
from repdiff.models.own_code import named_classes

# Configuration and vocabularies. A repository's code is never run.
_DESCRIPTIONS = ["*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.jinja"]
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
EXPORTS = ("model.onnx", "onnx/model.onnx")
_ROOT = PurePosixPath()
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class _Patient(tqdm):
    """A bar that appears only once a download takes a while."""

    def __init__(self, *given: Any, **options: Any) -> None:
        super().__init__(*given, **options | {"delay": 3})


def fetch(
    name: str, revision: str | None, out: Path, weights: bool = True, at_once: bool = False
) -> dict[str, Any]:
    """Copy a repository's model into `out`, and say to which commit the revision resolved.

    For use `at_once`, links to the hub's own cache will do, and so will an export to ONNX.
    """
    place = os.symlink if at_once else shutil.copyfile
    revision = revision or "main"
    snapshot = _snapshot(name, revision, _ROOT, _DESCRIPTIONS)

    def copy(folder: PurePosixPath, patterns: Sequence[str]) -> bool:
        # The hub's client keeps files in snapshots/<commit>/.
        source = _snapshot(name, snapshot.name, folder, patterns) / folder
        files = [file for pattern in patterns for file in source.glob(pattern)]
        for file in files:
            (out / folder).mkdir(parents=True, exist_ok=True)
            place(file, out / folder / file.name)
        return bool(files)

    folders, holders = [_ROOT], []
    for folder in folders:
        copy(folder, _DESCRIPTIONS)
        # A diff reads the code that a config names, to tell whether both models have the same.
        if at_once and any(named_classes(out / folder)):
            copy(folder, ["*.py"])
        adapted = (out / folder / "adapter_config.json").is_file()
        for formats in (_WEIGHTS, ADAPTER_WEIGHTS if adapted else ()):
            if weights and any(copy(folder, [pattern]) for pattern in formats):
                holders.append(folder)
        folders += [inner for inner in _module_folders(name, out, folder) if inner not in folders]
    # The weights of a sentence model's projection do not stand for those of its transformer.
    for export in map(PurePosixPath, EXPORTS if at_once and _ROOT not in holders else ()):
        if copy(export.parent, [f"{export.name}*"]):
            holders.append(export.parent)
            break
    if weights and not holders:
        raise InputError(f"{name} has no {' or '.join(_WEIGHTS)}. Name a PyTorch model.")
    return {"repository": name, "revision": revision, "commit": snapshot.name}


def find_file(name: str, file: str) -> Path | None:
    """Fetch one file of a repository, or return None if it has none or cannot be reached."""
    if not is_repository_name(name):
        return None
    try:
        return Path(hf_hub_download(name, file))
    except (OSError, EntryNotFoundError, RepositoryNotFoundError):
        return None


def holds_weights(folder: Path) -> bool:
    """Check for the weights of a whole torch model, and not only for those of an adapter."""
    return bool(list_weights(folder))


def list_weights(folder: Path) -> list[Path]:
    """List the files of a whole torch model, in the format that the libraries prefer."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])


def is_repository_name(name: str) -> bool:
    return _REPOSITORY.fullmatch(name) is not None


def fetch_weights(repository: str, revision: str, to: Path) -> dict[str, Any]:
    """Copy only the weights to that file, and say to which commit the revision resolved."""
    file = _download(hf_hub_download, repository, revision, filename="model.safetensors")
    shutil.copyfile(file, to)
    return {"repository": repository, "commit": file.parent.name}


def _module_folders(name: str, out: Path, folder: PurePosixPath) -> Iterator[PurePosixPath]:
    """Where sentence-transformers keeps a model's modules, and those of a router among them."""
    paths = []
    if (modules := out / folder / "modules.json").is_file():
        paths += [module["path"] for module in json.loads(modules.read_bytes())]
    if (router := out / folder / "router_config.json").is_file():
        paths += json.loads(router.read_bytes())["types"]
    for path in map(PurePosixPath, paths):
        if not (out / folder / path).resolve().is_relative_to(out.resolve()):
            raise InputError(f"{name} has a module at {path}, outside itself. Name another model.")
        yield folder / path


def _snapshot(name: str, revision: str, folder: PurePosixPath, patterns: Sequence[str]) -> Path:
    """The client's stars match slashes too, so deeper folders have to be shut out."""
    wanted, deeper = [str(folder / pattern) for pattern in patterns], [str(folder / "*/*")]
    # It would warn of every pattern that matches nothing.
    logging.getLogger("huggingface_hub._snapshot_download").setLevel(logging.ERROR)
    patterns_of = {"allow_patterns": wanted, "ignore_patterns": deeper}
    return _download(snapshot_download, name, revision, tqdm_class=_Patient, **patterns_of)


def _download(client: Callable[..., Any], name: str, revision: str, **wanted: Any) -> Path:
    try:
        return Path(client(name, revision=revision, **wanted))
    # The client's errors share no base class, and it lets those of its HTTP library through.
    except Exception as error:
        raise InputError(
            f"Could not download {name} at revision {revision}{_why(name, error)}, or name a local "
            "file of weights instead: a model's checkpoints, or capacity.imagenet_weights."
        ) from error


def _why(name: str, error: Exception) -> str:
    if isinstance(error, GatedRepoError):
        return (
            f", since the repository is gated. Ask for access at https://huggingface.co/{name}, "
            f"and then {_LOG_IN}"
        )
    # The hub answers alike for both, so as not to reveal a private name.
    if isinstance(error, RepositoryNotFoundError):
        return (
            ", since the repository is private or does not exist. Check the name. If it is "
            f"private, {_LOG_IN}"
        )
    cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
    return f" ({cause}). Check the name, the revision and the connection"
