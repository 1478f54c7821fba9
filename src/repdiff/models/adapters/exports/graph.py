"""An exported model as a function that takes batches as the original model did."""

import keyword
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils._pytree import tree_map, tree_map_only

from repdiff.errors import InputError
from repdiff.models.adapters.exports.ports import IDS, MASK, POSITIONS, TYPES, Port
from repdiff.models.pixel_ranges import PixelRange

# The scores of an answer's span have a value for each token, and no axis of features.
_PER_TOKEN = ("start_logits", "end_logits")
_ID_TYPES = (torch.int32, torch.int64)


@dataclass
class Graph:
    """Fills in the inputs that follow from the others, and runs batches of the sizes that fit.

    It has no inner layers.

    Attributes:
        run: takes a value for each port by its name.
        outputs: the names of its outputs, if they are known before it runs.
        most_samples: the most that may share a run, where that number is not fixed.
        pad: the token that fills texts up to a fixed length, once that is known.
        pad_left: it goes before the text.
        preprocessed: batches come from a preprocessing, which gives one main input.
        generation_config: the settings of transformers that were saved beside it, if any.
        pixels: those that it says it takes, if it does.
        run_with_cache: runs it as `run` does, and also gives the outputs that hold its cache.
    """

    ports: Sequence[Port]
    run: Callable[[dict[str, Any]], Any]
    outputs: Sequence[str] = ()
    most_samples: int | None = None
    pad: int | None = None
    pad_left: bool = False
    preprocessed: bool = False
    generation_config: Any = None
    pixels: PixelRange | None = None
    run_with_cache: Callable[[dict[str, Any]], Any] | None = None

    @property
    def main(self) -> Port:
        """The input that takes the samples, whatever its name."""
        free = [port for port in self.ports if port.role is None and not port.is_cache]
        return next((port for port in self.ports if port.role == IDS), (free or self.ports)[0])

    @property
    def length(self) -> int | None:
        """The one number of tokens that it takes, if it takes tokens."""
        main = self.main
        takes_ids = main.dtype in _ID_TYPES and len(main.shape) == 2
        return main.size(1) if takes_ids else None

    @property
    def __signature__(self) -> Signature:
        """Show the inputs as arguments, by which batches are matched to any network."""
        others = [port for port in self.ports if port is not self.main and not port.is_cache]
        takes_ids = self.main.role == IDS or self.main.dtype in _ID_TYPES
        given = [port for port in others if not (takes_ids and port.role)]
        needed = [port for port in given if not (port.optional or self.preprocessed)]
        # In a tuple, a mask that goes before such an input keeps its place.
        before = others[: others.index(needed[-1]) + 1] if needed else ()
        needed = [port for port in before if port in needed or port.role in (MASK, TYPES)]
        required = [_identifier(port) for port in (self.main, *needed)]
        rest = [port for port in others if port not in needed]
        optional = [name for port in rest for name in (port.role, _identifier(port)) if name]
        return Signature(
            [
                Parameter(
                    name,
                    Parameter.POSITIONAL_OR_KEYWORD,
                    default=Parameter.empty if name in required else None,
                )
                for name in dict.fromkeys([*required, *optional])
            ]
        )

    def __call__(self, *unnamed: Any, **named: Any) -> Any:
        feed = self._match(self.__signature__.bind_partial(*unnamed, **named).arguments)
        main = feed[self.main.name]
        are_ids = isinstance(main, Tensor) and main.ndim == 2 and not main.is_floating_point()
        if not are_ids:
            return self._run_in_batches(feed)
        added = 0 if self.pad is None else max(0, (self.length or 0) - main.shape[1])
        result = self._run_in_batches(self._complete_text(feed, added))
        return self._without_padding(result, main.shape[1]) if added else result

    def require_inputs(self, given: Collection[str]) -> None:
        """Refuse to run with no more than these of its inputs."""
        for port in self.ports:
            if port.name not in given and not (port.optional or port.is_cache):
                raise InputError(
                    f"it needs the input {port.name!r}, which the data do not give. Export it with "
                    "the input names of its tokenizer, or give batches with that key as the data."
                )

    def _match(self, given: Mapping[str, Any]) -> dict[str, Any]:
        found = {x.name: given.get(_identifier(x), given.get(x.role or "")) for x in self.ports}
        return {name: values for name, values in found.items() if values is not None}

    def _complete_text(self, feed: dict[str, Any], added: int) -> dict[str, Any]:
        """Add so many tokens of padding, and what a tokenizer need not give."""
        sides = (added, 0) if self.pad_left else (0, added)
        ids = feed[self.main.name]
        masks = (feed[x.name] for x in self.ports if x.role == MASK and x.name in feed)
        mask = pad(next(masks, torch.ones_like(ids)), sides)
        usual = {
            MASK: mask,
            TYPES: torch.zeros_like(mask, dtype=torch.long),
            POSITIONS: (mask.long().cumsum(1) - 1).clamp(min=0),
        }
        feed = feed | {
            name: pad(values, sides, value=self.pad if values is ids else 0)
            for name, values in feed.items()
            if added and values.shape == ids.shape
        }
        return {
            x.name: usual[x.role] for x in self.ports if x.role in usual and not x.optional
        } | feed

    def _run_in_batches(self, feed: dict[str, Any]) -> Any:
        self.require_inputs(feed)
        feed = {port.name: port.take(feed[port.name]) for port in self.ports if port.name in feed}
        count = len(feed[self.main.name])
        size = self.main.size(0) or min(count, self.most_samples or count)
        samples = (*self.main.shape, "")[0]
        caches = {
            port.name: port.empty_cache(size, samples)
            for port in self.ports
            if port.is_cache and not port.optional
        }
        if size == count > 1:
            return self.run(feed | caches)
        # The last batch is filled up with its last sample, since the size may be fixed.
        batches = torch.arange(-(-count // size) * size).clamp(max=count - 1).view(-1, size)
        runs = [
            self.run({name: _select(x, rows, count) for name, x in feed.items()} | caches)
            for rows in batches.tolist()
        ]
        return tree_map(lambda *parts: _join(parts, size, count), *runs)

    def _without_padding(self, result: Any, kept: int) -> Any:
        real = slice(-kept, None) if self.pad_left else slice(kept)

        def cut(values: Tensor) -> Tensor:
            return values[:, real] if values.ndim > 2 and values.shape[1] == self.length else values

        result = tree_map_only(Tensor, cut, result)
        for name in _PER_TOKEN if isinstance(result, Mapping) else ():
            if name in result:
                result[name] = result[name][:, real]
        return result


def _identifier(port: Port) -> str:
    name = re.sub(r"\W|^(?=\d)", "_", port.name)
    return f"{name}_" if keyword.iskeyword(name) else name


def _select(values: Any, rows: list[int], count: int) -> Any:
    """An input that is not as long as the batch is common to all samples."""
    if isinstance(values, Tensor):
        return values[rows] if values.ndim and len(values) == count else values
    return [values[row] for row in rows] if isinstance(values, list) else values


def _join(parts: Sequence[Any], size: int, count: int) -> Any:
    """Join one output of several runs. An export for single samples may have dropped their axis."""
    if not isinstance(parts[0], Tensor):
        return parts[0]
    if parts[0].shape[:1] == (size,):
        return torch.cat(list(parts))[:count]
    if size == 1:
        return torch.stack(list(parts))
    if not parts[0].ndim:
        return parts[0]
    raise InputError(
        f"it gives the shape {tuple(parts[0].shape)} for {size} samples. Export it with the "
        "samples on the first axis of each output."
    )
