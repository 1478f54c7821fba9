"""Take features out of any torch module."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import zarr
from torch import nn

from repdiff.devices import device_name
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.extractor import Extractor
from repdiff.extraction.modes import exact_float32, find_device, unwrap_model, weight_types
from repdiff.extraction.names import OUTPUT
from repdiff.extraction.order import order_loader, peek_first
from repdiff.extraction.parts import Key
from repdiff.extraction.plan import Declaration
from repdiff.extraction.pooling import Pool, keeps_positions
from repdiff.models.model import ModelInfo, read_blocks
from repdiff.models.network import NetworkModel
from repdiff.progress import When, progress_bar
from repdiff.store.features import open_layers, replacing, write_blocks

Forward = Callable[[nn.Module, Any], Any]


def extract(
    model: nn.Module,
    loader: Iterable[Any],
    layers: str | Sequence[str],
    out: str | os.PathLike,
    *,
    pool: Pool | Mapping[str, Pool] = "mean",
    ids: Key | None = None,
    mask: Key | None = None,
    forward: Forward | None = None,
    dtype: str = "float32",
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
) -> dict[str, zarr.Array]:
    """Stream some layers of a model to a Zarr store, in one pass over the samples.

    The model runs in evaluation mode, and is left as it was. A dry run on a few samples first finds
    each layer's axes and padding, and refuses rows that depend on the batch or on chance. The
    arrays know their sample ids, so `compare` and `transfer` align them by those. Each one's
    attribute "taken" says how it was read.

    Args:
        model: any torch module. The "output" of a SentenceTransformer is what it encodes.
        loader: any iterable of tensors, tuples, dictionaries or graphs, or a list of texts. A
            DataLoader is read in its data set's order, even if it shuffles, and its ids are the
            indices in that data set.
        layers: names from `list_layers`, "output" or "penultimate". `blocks.*` is every block. Of
            a tuple or dictionary, the first tensor is taken, or the one in `name[1]`. A layer that
            runs twice must be written `name@1` or `name@2`. `name:input` is what it receives.
        pool: what becomes of a layer's tokens or positions: "mean", "cls", "last", "flatten" or
            "positions", as in `compare`, or None to keep them. Or one for each layer.
        ids, mask: the key or position in a batch of its sample ids, and of its mask with 0 for
            padding. The key "id" and the usual names of masks are found without these.
        forward: how to call the model, as in ``lambda model, batch: model(batch["a"], k=3)``.
        dtype: "float32" widens weights of 16 bits for the extraction, and "own" leaves them.
        device: where to compute. The default is where the model is.
        overwrite: replace a store of repdiff's at `out`.
        progress: show a bar. The default is to show one on a terminal or in a notebook.

    Example:
        >>> net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> extract(net, torch.rand(90, 3).split(32), ["1"], "f.zarr")["1"].shape  # doctest: +SKIP
        (90, 8)
    """
    path, model = Path(out).expanduser(), unwrap_model(model)
    caller = BatchCaller(model, find_device(model, device), forward, ids, mask)
    order = order_loader(loader)
    total = len(order.ids) if order.ids is not None else None
    provenance = {
        "model": type(model).__name__,
        "pool": dict(pool) if isinstance(pool, Mapping) else pool,
        "dtype": dtype,
        "weights": weight_types(model),
        "device": device_name(caller.device),
        "versions": {"torch": torch.__version__, "zarr": zarr.__version__},
    }
    names = [layers] if isinstance(layers, str) else list(layers)
    when: When = "interactive" if progress is None else "always" if progress else "never"
    with (
        replacing(path, overwrite) as new,
        progress_bar(path.name, total, "samples", when=when) as advance,
        # Once for all batches, and for the loader too, which may run a model of its own.
        exact_float32(caller.device),
    ):
        info = ModelInfo(type(model).__name__, sort_texts=not keeps_positions(pool))
        network = NetworkModel(info, caller, pool=pool, dtype=dtype, torch_modes=nullcontext)
        with closing(read_blocks(network, order.number_batches(caller), names, advance)) as blocks:
            write_blocks(new, blocks, provenance)
    return open_layers(path.absolute())


def list_layers(
    model: nn.Module,
    loader: Iterable[Any] | None = None,
    *,
    forward: Forward | None = None,
    mask: Key | None = None,
    dtype: str = "float32",
) -> pd.DataFrame:
    """List the layers that `extract` can take, in the columns layer and type.

    With a loader, they are those that run on its first batch, in the order in which they end. The
    column shape has what each gives for one sample. The columns tensor, layout, pooling, mask and
    precision say how `extract` would read it, and are empty where it could not.

    Example:
        >>> list(list_layers(nn.Sequential(nn.Linear(3, 8), nn.ReLU()))["type"])
        ['Linear', 'ReLU', 'Sequential']
    """
    model = unwrap_model(model)
    kinds = {name: type(module).__name__ for name, module in model.named_modules()}
    if loader is None:
        names = [*filter(None, kinds), ""]
        return pd.DataFrame({"layer": [n or OUTPUT for n in names], "type": map(kinds.get, names)})
    caller = BatchCaller(model, find_device(model), forward, mask=mask)
    first, _ = peek_first(order_loader(loader).batches)
    with Extractor(caller, Declaration(), dtype=dtype) as extractor, exact_float32(caller.device):
        calls = extractor.survey(first)
    rows = [
        {**taken, "layer": layer.name, "type": kinds[layer.module or ""], "shape": shape}
        for layer, shape, taken in calls
    ]
    columns = ["layer", "type", "shape", "tensor", "layout", "pooling", "mask", "precision"]
    return pd.DataFrame(rows, columns=columns)
