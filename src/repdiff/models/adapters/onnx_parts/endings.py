"""The operators in which a graph ends, which say what its outputs are whatever their names."""

from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.models.adapters.onnx_parts.files import mentions
from repdiff.readers.file_errors import require_extra

# Operators that pass a value on as it is, but for its shape and precision.
_PASSING = (
    *("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose"),
    *("QuantizeLinear", "DequantizeLinear"),
)
ACTIVATIONS, ARGMAX = ("Sigmoid", "QLinearSigmoid", "Softmax", "QLinearSoftmax"), "ArgMax"


def read_structure(file: Path) -> Any:
    """Parse the file, without any external data."""
    require_extra(file, "onnx", "onnx")
    import onnx

    return onnx.load(file, load_external_data=False)


def find_source(graph: Any, name: str) -> tuple[Any, str]:
    """Find the node that computes a value, and the name under which it does."""
    node = next((each for each in graph.node if name in each.output), None)
    return find_source(graph, node.input[0]) if node and node.op_type in _PASSING else (node, name)


def read_endings(file: Path) -> dict[str, str]:
    """Name the last operator of each output, if the graph has any activation or argmax."""
    if not mentions(file, *(name.encode() for name in (*ACTIVATIONS, ARGMAX))):
        return {}
    graph = read_structure(file).graph
    nodes = {each.name: find_source(graph, each.name)[0] for each in graph.output}
    return {name: node.op_type for name, node in nodes.items() if node}


def count_choices(file: Path, output: str) -> int:
    """Count the classes among which an argmax chooses one for each sample."""
    from onnx.shape_inference import infer_shapes

    graph = infer_shapes(read_structure(file)).graph
    scores = find_source(graph, output)[0].input[0]
    shapes = {x.name: x.type.tensor_type.shape.dim for x in (*graph.input, *graph.value_info)}
    if len(shape := shapes.get(scores, ())) != 2 or not shape[1].dim_value:
        raise InputError(
            f"its output {output!r} is an argmax, and the graph shows no row of classes for each "
            "sample before it. Export it with the scores as an output."
        )
    return shape[1].dim_value
