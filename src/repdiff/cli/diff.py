"""`repdiff diff`: does the new model decide as the old one did?"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from repdiff.cli.flags import flag

_LIMIT = "Exit with 1 if the measure is {} this. Can be repeated."


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A model, or its saved outputs.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.")],
    data: Annotated[
        str | None, flag("PATH", "A folder of images, a text file, FILE:COLUMN or an array.")
    ] = None,
    labels: Annotated[str | None, flag("FILE[:COLUMN]", "The class of each sample.")] = None,
    groups: Annotated[
        str | None, flag("FILE[:COLUMN]", "Each sample's patient or the like: the unit of tests.")
    ] = None,
    slices: Annotated[
        str | None, flag("FILE[:COLUMNS]", "Break the changes down by these columns.")
    ] = None,
    kind: Annotated[
        str | None, flag("KIND", "classifier, language or embedding, if the models do not say.")
    ] = None,
    layers: Annotated[
        str | None, flag("NAMES", "Joined by commas. The blocks and the output if not given.")
    ] = None,
    rows: Annotated[int | None, flag("N", "Use a fixed random draw of N samples.")] = None,
    device: Annotated[str | None, flag("DEVICE", "Such as cpu or cuda:1.")] = None,
    image_size: Annotated[str | None, flag("N[,N]", "Resize and crop images to this.")] = None,
    mean: Annotated[str | None, flag("X[,X,X]", "Subtracted from pixels of 0 to 1.")] = None,
    std: Annotated[str | None, flag("X[,X,X]", "What they are then divided by.")] = None,
    fail_above: Annotated[list[str] | None, flag("MEASURE=VALUE", _LIMIT.format("above"))] = None,
    fail_below: Annotated[list[str] | None, flag("MEASURE=VALUE", _LIMIT.format("below"))] = None,
    out: Annotated[Path | None, flag("DIR", "Write diff.html, diff.json and samples.csv.")] = None,
    as_json: Annotated[bool, flag(None, "Print only JSON.", "--json")] = False,
) -> None:
    """Find which decisions a new model changes, for better or worse, and from which layer on.

    A model is hf:NAME, a folder from save_pretrained, timm:NAME,
    torchvision:NAME, MODULE:FUNCTION, an .onnx file, or a file of saved logits,
    probabilities or features. Add @CHECKPOINT to load other weights into a timm
    or torchvision model, or into what your function returns.

    \b
    Examples:
      repdiff diff hf:openai-community/gpt2 hf:distilbert/distilgpt2 --data texts.txt
      repdiff diff timm:resnet18@old.pt timm:resnet18@new.pt --data photos --out report
      repdiff diff old.npy new.npy --kind classifier --labels y.csv \\
          --fail-above negative_flip_rate=0.01
    """
    from repdiff.cli.diffing import Limits, numbers, print_diff
    from repdiff.cli.terminal import messages_in_flags
    from repdiff.comparison.diff.plan import DiffRequest
    from repdiff.comparison.diff.result import checked_folder, difference

    limits = Limits(fail_above, fail_below)
    if out is not None:
        checked_folder(out)
    names = None if layers is None else [name.strip() for name in layers.split(",")]
    pixels = numbers("image-size", image_size, int), numbers("mean", mean), numbers("std", std)
    request = DiffRequest(
        old, new, data, labels, kind, groups, slices, names, rows, device, *pixels
    )
    # Standard output is for the result, whatever a model's own code prints.
    with messages_in_flags(), redirect_stdout(sys.stderr):
        found = difference(request, lambda plan: limits.check(plan.measures))
    if out is not None:
        found.save(out)
    print_diff(found, out, as_json)
    raise typer.Exit(limits.broken_by(found))
