"""Loading a user's model of any kind."""

import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

import torch

from repdiff.errors import InputError
from repdiff.extraction.batches import Feeder
from repdiff.extraction.reading import TorchExtractor
from repdiff.extraction.scores import class_scores
from repdiff.models.spec import ModelSpec


def open_model(spec: ModelSpec, device: torch.device) -> TorchExtractor:
    """One seed of an entry of `models`, on a device."""
    # Two entries with random weights are two draws, and each is the same in every job.
    torch.manual_seed(zlib.crc32(spec.name.encode()))
    advice = "Check its name, arguments and checkpoint."
    with blaming(spec, cause="could not be built", remedy=advice):
        encoder: TorchExtractor = resolve_name(str(spec.entry))(spec)
    feeder = Feeder(encoder.model.to(device), device)
    advice = "Check that it takes inputs of this kind and size, or lower its batch_size."
    guard = partial(blaming, spec, cause="failed on a batch", remedy=advice)
    scores = partial(class_scores, spec.outputs) if spec.outputs else None
    return replace(
        encoder, scores=scores, pool=spec.pool, dtype=spec.dtype, feeder=feeder, guard=guard
    )


@contextmanager
def blaming(spec: ModelSpec, *, cause: str, remedy: str) -> Iterator[None]:
    """What goes wrong within a user's model is a fault of the input, whatever it raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{spec.key}: {error}") from error
    except Exception as error:
        places = [
            f" at {frame.f_code.co_filename}, line {line}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] != "repdiff"
        ]
        # The last line of the user's own code says more than one deep within torch.
        place = [*places[-1:], *(each for each in places if "-packages" not in each)][-1:]
        said = next(iter(str(error).strip().splitlines()), "")
        raise InputError(
            f"{spec.key} {cause} ({type(error).__name__}{''.join(place)}: {said}). {remedy}"
        ) from error
