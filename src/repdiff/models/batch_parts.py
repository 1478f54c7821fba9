"""The parts of the user's own batches that one model reads, and another could take as well."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from repdiff.errors import InputError
from repdiff.extraction.batches import GIVE_DICTIONARIES, BatchCaller
from repdiff.extraction.masks import ATTENTION_MASK, is_tokenizers_mask
from repdiff.extraction.parts import Key, first_tensor, parts_of
from repdiff.models.adapters.exports.ports import role_of
from repdiff.models.model import Model
from repdiff.models.network import NetworkModel


def share_parts(models: Sequence[Model], batch: Any) -> list[Model]:
    """Tell each network where batches like this one hold its optional arguments.

    A tuple's parts have the names of the arguments of a network that requires them.
    """
    if isinstance(batch, tuple | list) and isinstance(batch[0], Mapping):
        batch = batch[0]
    if not parts_of(batch):
        return list(models)
    read = [_parts_read(x.caller, batch) for x in models if isinstance(x, NetworkModel)]
    names = {key: name for each in read for key, name in each.items()}

    def complete(model: NetworkModel) -> NetworkModel:
        with model.errors():
            _require_one_order(_parts_read(model.caller, batch), read)
            places = _find_places(model.caller, batch, names)
        return replace(model, caller=replace(model.caller, places=places))

    return [complete(x) if isinstance(x, NetworkModel) else x for x in models]


def _parts_read(caller: BatchCaller, batch: Any) -> dict[Key, str]:
    """Name the argument that takes each part, as far as the network's signature tells."""
    if isinstance(batch, Mapping):
        return {each.name: each.name for each in caller.parameters if each.name in batch}
    return dict(enumerate((caller.required or [""])[: len(batch)]))


def _meaning(name: str) -> str:
    return role_of(name) or name


def _require_one_order(own: Mapping[Key, str], others: Sequence[Mapping[Key, str]]) -> None:
    for other in others:
        for key, name in own.items():
            if isinstance(key, int) and name in other.values() and other.get(key) != name:
                raise InputError(
                    f"it takes ({', '.join(own.values())}), and the other model takes "
                    f"({', '.join(other.values())}), so no tuple fits both. {GIVE_DICTIONARIES}"
                )


def _find_places(caller: BatchCaller, batch: Any, names: Mapping[Key, str]) -> dict[str, Key]:
    """A module takes a part under its very name, and an export under any name of that meaning."""
    own, is_export = _parts_read(caller, batch), not isinstance(caller.network, nn.Module)
    meaning = _meaning if is_export else str
    filled = {meaning(name) for name in own.values()}
    free = {
        meaning(each.name): each.name
        for each in caller.parameters
        if (each.default is not each.empty or role_of(each.name))
        and meaning(each.name) not in filled
    }
    if is_export and isinstance(batch, Mapping):
        names = {key: key for key in batch if role_of(str(key))} | dict(names)
    unread = {key: name for key, name in names.items() if key not in own}
    places = {free.pop(meaning(x)): key for key, x in unread.items() if meaning(x) in free}
    for key, name in unread.items() if is_export else ():
        if key in places.values() or role_of(name):
            continue
        if ATTENTION_MASK in free and is_tokenizers_mask(batch[key], first_tensor(batch)):
            places[free.pop(ATTENTION_MASK)] = key
        elif free and not _is_main_input(key, batch):
            raise InputError(
                f"the other model reads the part {name!r} of each batch, which may be what this "
                f"one takes as {' or '.join(free.values())}. {GIVE_DICTIONARIES}"
            )
    return places


def _is_main_input(key: Key, batch: Any) -> bool:
    return batch[key] is first_tensor(batch)
