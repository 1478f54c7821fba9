"""Whether an encoder-decoder runs whole, or only its encoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from repdiff.errors import InputError
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.calls import ModelCall
from repdiff.extraction.hooks import ModuleTable
from repdiff.extraction.infer.variants import run_on_subset
from repdiff.extraction.masks import belongs_to_decoder
from repdiff.extraction.modes import input_type, preserving_state
from repdiff.extraction.names import resolve_layers


def choose_part_to_run(
    caller: BatchCaller, modules: ModuleTable, inputs: Any, layers: Sequence[str]
) -> Any:
    """Return the network, or its encoder if the decoder lacks its input and no layer needs it."""
    network = caller.network
    has_decoder = any(belongs_to_decoder(parameter.name) for parameter in caller.parameters)
    if caller.forward or not (has_decoder and hasattr(network, "get_encoder")):
        return network
    call = replace(caller, dtype=input_type(network)).make_call(inputs)
    if any(map(belongs_to_decoder, call.tensors)):
        return network
    try:
        # Some make the decoder's input from the encoder's. The others raise a ValueError.
        with preserving_state(network, caller.device):
            run_on_subset(call, ModelCall.run)
    except ValueError as error:
        encoder = network.get_encoder()
        if set(map(modules.find, resolve_layers(layers, modules.paths))) <= set(encoder.modules()):
            return encoder
        path = next(path for path, module in modules.by_path.items() if module is encoder)
        raise InputError(
            f"The batch has no input for the decoder, and the model fails ({error}). Name the "
            f"layer {path!r} or layers within it, or put decoder_input_ids into each batch."
        ) from error
    return network
