"""Graphs that name their classes and give a label for each sample, as scikit-learn's exports do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repdiff.models.adapters.decisions import as_places, check_decisions
from repdiff.models.adapters.onnx_parts.endings import find_source, read_structure
from repdiff.models.adapters.onnx_parts.files import mentions


@dataclass(frozen=True)
class GraphClassifier:
    """The classes in the order of the scores, and the names of the outputs with labels and scores.

    Attributes:
        decides_apart: its scores are margins, or its labels need not follow from them.
    """

    classes: Sequence[Any]
    label: str | None
    scores: str | None
    decides_apart: bool

    def choose_output(self, wanted: str | int | None) -> str:
        if wanted is not None and wanted in (self.label, self.scores):
            return str(wanted)
        return str((self.label if self.decides_apart else self.scores) or self.label or self.scores)

    def read(
        self, run: Callable[[Any], Any], name: str, checked: bool, feed: Any
    ) -> dict[str, Any]:
        """Give the output `name` as numbers: a label's place among the classes, or the scores."""
        results = run(feed)
        if name == self.label:
            return {name: as_places(results[name], self.classes)}
        scores = results[name]
        if isinstance(scores, list):
            scores = np.array([[row[each] for each in self.classes] for row in scores], np.float32)
        if checked and self.label:
            places = as_places(results[self.label], self.classes)
            check_decisions(scores, places, (self.label, name))
        return {name: scores}


def read_classifier(file: Path, session: Any) -> GraphClassifier | None:
    """Find the one list of classes from which the graph takes its labels, if there is one."""
    gives_texts = any(each.type == "tensor(string)" for each in session.get_outputs())
    if not (gives_texts or mentions(file, b"classlabels_", b"ArrayFeatureExtractor")):
        return None
    graph = read_structure(file).graph
    sources = {each.name: find_source(graph, each.name) for each in graph.output}
    labels = {name: x for name, source in sources.items() if (x := _label_classes(graph, *source))}
    maps = {name: node for name, (node, _) in sources.items() if node and node.op_type == "ZipMap"}
    scores = [*maps] or [name for name in sources if name not in labels]
    if not (labels or maps) or len(labels) > 1 or len(scores) > 1:
        return None
    classes = _listed_classes(maps[scores[0]]) if maps else next(iter(labels.values()))
    label = next(iter(labels), None)
    apart = label is not None and _has_margins(sources[label][0])
    return GraphClassifier(classes, label, next(iter(scores), None), apart)


def _label_classes(graph: Any, node: Any, name: str) -> list[Any]:
    """List the classes if the node's output `name` is a label, by its attributes or its table."""
    if node is None or node.op_type == "ZipMap" or name != node.output[0]:
        return []
    if node.op_type not in ("ArrayFeatureExtractor", "Gather"):
        return _listed_classes(node)
    from onnx import numpy_helper

    tables = [numpy_helper.to_array(x) for x in graph.initializer if x.name == node.input[0]]
    return tables[0].tolist() if tables and tables[0].ndim == 1 else []


def _listed_classes(node: Any) -> list[Any]:
    lists = (each for each in node.attribute if each.name.startswith("classlabels_"))
    return [name for each in lists for name in (*each.ints, *map(bytes.decode, each.strings))]


def _has_margins(node: Any) -> bool:
    transform = next((each.s for each in node.attribute if each.name == "post_transform"), b"NONE")
    is_linear = node.op_type == "LinearClassifier"
    return node.op_type == "SVMClassifier" or (is_linear and transform == b"NONE")
