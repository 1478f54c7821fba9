"""Generating with an exported decoder as its users do: through its cache of keys and values."""

import re
from collections.abc import Collection, Generator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from repdiff.errors import InputError
from repdiff.models.adapters.exports.graph import Graph
from repdiff.models.adapters.exports.ports import CACHE_SWITCHES, MASK, POSITIONS, USE_CACHE

_PREFIX = re.compile(r"^(past|present)(_key_values?)?|[\W_]")


def has_cache(graph: Graph) -> bool:
    """A graph of one length cannot read a single token, so it is not used with its cache."""
    gives_cache = graph.run_with_cache is not None and graph.length is None
    return gives_cache and any(port.is_cache for port in graph.ports)


def read_in_steps(graph: Graph, prompt: Tensor) -> Generator[dict[str, Any], Tensor, None]:
    """Yield the outputs for a prompt of the shape 1 × tokens, and then for each token sent."""
    cache: dict[str, Tensor] = {}

    def run(feed: dict[str, Any]) -> dict[str, Any]:
        assert graph.run_with_cache is not None
        results = graph.run_with_cache(feed | cache)
        sources = _match_outputs(graph, results.keys() - {*graph.outputs})
        cache.update({name: results[source] for name, source in sources.items()})
        cache.update({name: torch.ones_like(feed[name]) for name in feed.keys() & {USE_CACHE}})
        return {name: results[name] for name in graph.outputs}

    stepping, ids, read = replace(graph, run=run), prompt, 0
    while True:
        read += ids.shape[1]
        given = {
            MASK: torch.ones(1, read).long(),
            POSITIONS: torch.arange(read)[None, -ids.shape[1] :],
        }
        roles = {port.role for port in graph.ports}
        ids = yield stepping(ids, **{role: x for role, x in given.items() if role in roles})


def _match_outputs(graph: Graph, outputs: Collection[str]) -> dict[str, str]:
    """Name the output that feeds each input of the cache, as `present.0.key` does."""
    by_ending = {_PREFIX.sub("", name): name for name in outputs}
    inputs = [x.name for x in graph.ports if x.is_cache and x.name not in CACHE_SWITCHES]
    for name in (name for name in inputs if _PREFIX.sub("", name) not in by_ending):
        raise InputError(
            f"no output gives the next {name!r}, so it cannot generate through its cache. Name "
            "them alike, as past_key_values.0.key and present.0.key, or export it without a cache."
        )
    return {name: by_ending[_PREFIX.sub("", name)] for name in inputs}
