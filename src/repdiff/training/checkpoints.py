"""The state of an unfinished training, from which a job that was killed resumes."""

import json
import logging
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from repdiff.atomic import atomic
from repdiff.models.weights import copy_to_cpu

FORMAT_VERSION = 1
log = logging.getLogger("repdiff")


@dataclass
class Checkpoint:
    """Each save replaces one file whole. Without a `path`, nothing is saved or restored.

    `resumed` lists each point, an epoch or a step, at which the training was resumed.
    """

    path: Path | None = None
    resumed: tuple[int, ...] = ()

    def save(self, tensors: Mapping[str, Tensor], done: int, notes: Any) -> None:
        """Keep `tensors` as they are after `done` epochs or steps. `notes` is any JSON."""
        if self.path is None:
            return
        header = {
            "format_version": FORMAT_VERSION,
            "done": done,
            "notes": notes,
            "resumed": self.resumed,
        }
        tensors = copy_to_cpu(tensors)
        header["checksum"] = _checksum(tensors, header)
        with atomic(self.path) as partial:
            partial.write_bytes(save(tensors, metadata={"repdiff": json.dumps(header)}))

    def restore(self, tensors: Mapping[str, Tensor], notes: Any) -> tuple[int, Any]:
        """Overwrite `tensors` with the saved ones, and return how much was done and its notes.

        Where there is no usable checkpoint, that is 0 and the `notes` given.
        """
        if (found := self.read(list(tensors))) is None:
            return 0, notes
        with torch.no_grad():
            for name, value in tensors.items():
                value.copy_(found[0][name])
        return self.resumed[-1], found[1]

    def read(self, names: list[str] | None = None) -> tuple[dict[str, Tensor], Any] | None:
        """Return the saved tensors, or those named, and the notes, or None if they are unusable."""
        if self.path is None or not self.path.exists():
            return None
        try:
            with safe_open(self.path, framework="pt") as file:
                header = json.loads((file.metadata() or {})["repdiff"])
                if header["format_version"] != FORMAT_VERSION:
                    raise ValueError(f"it has format version {header['format_version']}")
                saved = {name: file.get_tensor(name) for name in names or file.keys()}
            # The format makes the checksum optional.
            if header.pop("checksum", None) not in (None, _checksum(saved, header)):
                raise ValueError("it has been altered")
        except (KeyError, ValueError, SafetensorError) as error:
            log.warning("%s cannot be read (%s), so training starts again.", self.path, error)
            return None
        self.resumed = (*header["resumed"], header["done"])
        log.info("Resuming after %d, from %s.", header["done"], self.path)
        return saved, header["notes"]


def _checksum(tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
