"""Does a new model decide as the old one did?"""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from repdiff.comparison.diff.request import DiffRequest
from repdiff.comparison.diff.running import run_diff
from repdiff.comparison.result import Comparison
from repdiff.readers.location import named_files
from repdiff.report.diff_files import describe_inputs_shown, save_comparison
from repdiff.report.verdict import write_notes, write_verdict


class Diff(Comparison):
    """A comparison that prints as its verdict, and can be saved. `Comparison` lists the fields."""

    def __repr__(self) -> str:
        return "\n".join([*write_verdict(self), *write_notes(self)])

    def save(self, folder: str | os.PathLike) -> None:
        """Write diff.html, diff.json and samples.csv into a folder, which is made if need be.

        Only the files of an earlier comparison are replaced, and never one that this one read.
        """
        save_comparison(self, folder)
        if notice := describe_inputs_shown(self, "examples=0"):
            print(f"repdiff: {notice}", file=sys.stderr)


def diff(
    old: Any,
    new: Any,
    data: Any = None,
    labels: Any = None,
    kind: str | None = None,
    groups: Any = None,
    slices: Any = None,
    layers: str | Sequence[str] | None = None,
    *,
    rows: int | None = None,
    device: str | None = None,
    image_size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    pixels: str | Sequence[str] | None = None,
    output: str | int | None = None,
    scores: str | None = None,
    batch_size: int | None = None,
    test_share: float | None = None,
    context: int | None = None,
    generate: int | None = None,
    examples: int | None = None,
) -> Diff:
    """Show two models the same samples, and find which decisions change, and from which layer on.

    Each model runs in its own precision and in evaluation mode, and is left as it was.

    Args:
        old, new: each a torch module; "hf:NAME", "timm:NAME", "torchvision:NAME" or
            "module:function", the last three also with "@CHECKPOINT"; a folder from
            `save_pretrained`; an .onnx file; or saved outputs, as an array or a file.
        data: a tensor or an array, a list of texts or images, a loader or a list of batches, a
            folder of images, a file of texts, or "table.csv:column". Saved outputs need none.
        labels: the class of each sample. Class folders and a loader's labels are found without.
        kind: "classifier", "multilabel", "tagging", "regression", "language" or "embedding", where
            the models do not say.
        groups: each sample's patient, video or the like. Intervals and tests then count groups.
        slices: a data frame, a dictionary of columns or a file, by whose values the changes are
            broken down.
        layers: names as in `extract`. The default is each model's blocks and its output.
        rows: use a fixed random draw of this many samples.
        device: where to compute. By default a module stays where it is.
        image_size, mean, std: how images are resized and normalised, in place of what timm and
            torchvision publish, or for a model that has no preprocessing.
        pixels: "0-1", "0-255" or "bytes", also with "-bgr": the images that a model without a
            transform takes. Two are for the old and the new model, and "auto" leaves one as it is.
        output: the name or position of the output that decides, for a plain module or an ONNX
            graph with several. One that is named "logits" needs no choosing.
        scores: "logits", "probabilities" or predicted "classes", where the values leave that open.
        batch_size: how many samples a model is shown at once.
        test_share: the share of the samples that is held out from the heads on embeddings.
        context: a language model reads a longer text in windows of this many tokens.
        generate: take each text or chat as a prompt, and compare the old model's greedy
            continuation of up to this many tokens.
        examples: how many of the inputs that changed most the page shows, 24 by default. 0 leaves
            all inputs out of the result.

    Example:
        >>> old = np.random.default_rng(0).normal(size=(500, 3))
        >>> found = diff(old, old + [0.5, 0, 0], kind="classifier")
        >>> float(found.summary.loc["disagreement", "value"])
        0.162
    """
    request = DiffRequest(**locals())
    files_read = named_files(vars(request).values())
    return Diff(**vars(replace(run_diff(request), files_read=files_read)))
