"""A model's own copy of a module, which a user's function may hand out more than once."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import chain
from pickle import PicklingError
from types import FunctionType, MethodType
from typing import Any

from torch import Tensor, nn


def copy_structure(network: nn.Module) -> nn.Module | None:
    """Copy the modules, with new parameters that still share the memory of the old.

    `clone_parameters` ends that. Let go of the original in between, so that a model that nobody
    else holds is never in memory twice.

    Returns:
        None if the module cannot be copied, or if its copy would run parts of the original.
    """
    copies: dict[int, Any] = {
        id(each): nn.Parameter(each.data, each.requires_grad)
        for each in network.parameters()
        if type(each) is nn.Parameter
    }
    for each in network.parameters():
        if id(each) in copies:
            vars(copies[id(each)]).update(vars(each))
    # deepcopy refuses computed tensors, such as those that weight_norm keeps.
    held = chain.from_iterable(vars(module).values() for module in network.modules())
    copies |= {id(x): x.detach().clone() for x in held if isinstance(x, Tensor) and not x.is_leaf}
    try:
        copied = deepcopy(network, copies)
    except (TypeError, RuntimeError, NotImplementedError, PicklingError):
        return None
    return None if any(id(each) in copies for each in _used_by_functions(network)) else copied


def clone_parameters(network: nn.Module) -> None:
    for each in network.parameters():
        if type(each) is nn.Parameter:
            each.data = each.data.clone()


def share_weights(a: nn.Module, b: nn.Module) -> bool:
    ours, theirs = ({*map(id, chain(x.parameters(), x.buffers()))} for x in (a, b))
    return not ours.isdisjoint(theirs)


def _used_by_functions(network: nn.Module) -> Iterator[Any]:
    """Yield what the modules' methods, lambdas and hooks enclose, since no function is copied."""
    modules = list(network.modules())
    held = [x for owner in {*modules, *map(type, modules)} for x in vars(owner).values()]
    held += [x for table in held if isinstance(table, dict) for x in table.values()]
    for function in {each for each in held if isinstance(each, FunctionType)}:
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        used += [*map(_contents, function.__closure__ or ()), *(function.__defaults__ or ())]
        yield from used
        yield from (each.__self__ for each in used if isinstance(each, MethodType))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable was never set.
        return None
