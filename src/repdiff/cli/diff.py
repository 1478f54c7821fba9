"""`repdiff diff`: does the new model decide as the old one did?

The library is imported inside the functions, which keeps `repdiff --help` quick.
"""

import math
import sys
import textwrap
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repdiff.cli.flags import flag
from repdiff.errors import InputError

if TYPE_CHECKING:
    from repdiff.comparison.limits import Limit, Side
    from repdiff.comparison.result import Comparison

_LIMIT = "Exit with 1 if the measure is {} this. Can be repeated."
_EXAMPLES_LISTED, _LETTERS_LISTED = 5, 48


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A model, or its saved outputs.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.")],
    data: Annotated[
        str | None,
        flag("PATH", "A folder of images, a text file, FILE:COLUMN[,COLUMN] or an array."),
    ] = None,
    labels: Annotated[str | None, flag("FILE[:COLUMN]", "The truth for each sample.")] = None,
    groups: Annotated[
        str | None, flag("FILE[:COLUMN]", "Each sample's patient or the like: the unit of tests.")
    ] = None,
    slices: Annotated[
        str | None, flag("FILE[:COLUMNS]", "Break the changes down by these columns.")
    ] = None,
    kind: Annotated[
        str | None,
        flag(
            "NAME",
            "classifier, multilabel, tagging, regression, language or embedding, if the models do "
            "not say.",
        ),
    ] = None,
    layers: Annotated[
        str | None, flag("NAMES", "Joined by commas. The blocks and the output if not given.")
    ] = None,
    rows: Annotated[int | None, flag("N", "Use a fixed random draw of N samples.")] = None,
    device: Annotated[str | None, flag("NAME", "Such as cpu or cuda:1.")] = None,
    image_size: Annotated[str | None, flag("N[,N]", "Resize and crop images to this.")] = None,
    mean: Annotated[str | None, flag("X[,X,X]", "Subtracted from pixels of 0 to 1.")] = None,
    std: Annotated[str | None, flag("X[,X,X]", "What they are then divided by.")] = None,
    pixels: Annotated[
        str | None, flag("RANGE[,RANGE]", "0-1, 0-255 or bytes, for a model that scales images.")
    ] = None,
    output: Annotated[
        str | None, flag("NAME", "Which of a module's or an ONNX graph's outputs decides.")
    ] = None,
    scores: Annotated[
        str | None, flag("NAME", "logits, probabilities or classes, if the values leave that open.")
    ] = None,
    batch_size: Annotated[int | None, flag("N", "Show a model N samples at once.")] = None,
    test_share: Annotated[
        float | None, flag("S", "The share that is held out from the heads on embeddings.")
    ] = None,
    context: Annotated[int | None, flag("N", "Read longer texts in windows of N tokens.")] = None,
    generate: Annotated[
        int | None, flag("N", "Compare up to N tokens with which OLD continues each text.")
    ] = None,
    examples: Annotated[
        int | None, flag("N", "The page shows N inputs; 24 if not given. 0 leaves all inputs out.")
    ] = None,
    fail_above: Annotated[list[str] | None, flag("MEASURE=VALUE", _LIMIT.format("above"))] = None,
    fail_below: Annotated[list[str] | None, flag("MEASURE=VALUE", _LIMIT.format("below"))] = None,
    out: Annotated[Path | None, flag("DIR", "Write diff.html, diff.json and samples.csv.")] = None,
    as_json: Annotated[bool, flag(None, "Print only JSON.", "--json")] = False,
) -> None:
    """Find which decisions a new model changes, for better or worse, and from which layer on.

    A model is hf:NAME[@REVISION], a folder from save_pretrained (also of a PEFT
    adapter), timm:NAME, torchvision:NAME, MODULE:FUNCTION, a file of ONNX,
    TorchScript or torch.export, or a file of saved outputs. Add @CHECKPOINT to
    load other weights into a timm or torchvision model, or into what your
    function returns.

    \b
    Examples:
      repdiff diff hf:openai-community/gpt2 hf:distilbert/distilgpt2 --data texts.txt
      repdiff diff timm:resnet18@old.pt timm:resnet18@new.pt --data photos --out report
      repdiff diff old.npy new.npy --kind classifier --labels y.csv \\
          --fail-above negative_flip_rate=0.01
    """
    from repdiff.cli.terminal import messages_in_flags
    from repdiff.comparison.diff.request import DiffRequest
    from repdiff.comparison.diff.running import run_diff
    from repdiff.comparison.limits import check_limits, check_names
    from repdiff.readers.location import named_files
    from repdiff.report.diff_files import check_out_folder, save_comparison, summary_as_json

    limits = [*_parse_limits("above", fail_above), *_parse_limits("below", fail_below)]
    request = DiffRequest(
        old,
        new,
        data,
        labels,
        kind,
        groups,
        slices,
        layers=None if layers is None else [name.strip() for name in layers.split(",")],
        rows=rows,
        device=device,
        image_size=_parse_numbers("image-size", image_size, int, example="32"),
        mean=_parse_numbers("mean", mean),
        std=_parse_numbers("std", std),
        pixels=pixels,
        output=output,
        scores=scores,
        batch_size=batch_size,
        test_share=test_share,
        context=context,
        generate=generate,
        examples=examples,
    )
    files_read = named_files(vars(request).values())
    if out is not None:
        out = check_out_folder(out, files_read)
    # Standard output is for the result, whatever a model's own code prints.
    with messages_in_flags(), redirect_stdout(sys.stderr):
        found = run_diff(request, lambda plan: check_limits(limits, plan.measures))
    # Where only the outputs showed that a measure is missing, the work is kept all the same.
    present = list(found.summary.index)
    judged = [limit for limit in limits if limit.measure in present]
    found = replace(found, limits=judged, files_read=files_read)
    if out is not None:
        save_comparison(found, out)
    if as_json:
        print(summary_as_json(found), end="")
    else:
        _print_comparison(found)
    if out is not None:
        _announce_page(found, out, as_json)
    check_names(limits, present)
    raise typer.Exit(_report_failed_limits(found))


def _parse_numbers(
    name: str, text: str | None, convert: Callable[[str], Any] = float, example: str = "0.5"
) -> list[Any] | None:
    try:
        return None if text is None else [convert(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--{name}: {text!r} is no number. Write it as in {example}.") from None


def _parse_limits(side: "Side", given: Sequence[str] | None) -> list["Limit"]:
    from repdiff.comparison.limits import Limit

    limits, example = [], "disagreement=0.01"
    for text in given or ():
        measure, _, number = text.partition("=")
        value, *more = _parse_numbers(f"fail-{side}", number, example=example) or [math.nan]
        if more or not math.isfinite(value):
            raise InputError(f"--fail-{side} {text}: give one number, as in {example}.")
        limits.append(Limit(side, measure.strip(), value))
    return limits


def _report_failed_limits(found: "Comparison") -> bool:
    """Print each limit that fails, and return whether there is one."""
    from repdiff.report.sentences.limits import describe_limit

    failed = [(x, value) for x, value, outcome in found.limit_outcomes() if outcome == "fail"]
    for limit, value in failed:
        print(f"repdiff: {describe_limit(limit, value)}", file=sys.stderr)
    return bool(failed)


def _announce_page(found: "Comparison", out: Path, as_json: bool) -> None:
    from repdiff.cli.terminal import printable
    from repdiff.report.diff_files import PAGE, describe_inputs_shown

    notice = describe_inputs_shown(found, "--examples 0")
    if not as_json:
        place = f"The page is {printable(str(out.absolute() / PAGE))}"
        print("", *filter(None, [notice, place]), sep="\n")
    elif notice:
        print(f"repdiff: {notice}", file=sys.stderr)


def _print_comparison(found: "Comparison") -> None:
    from repdiff.cli.terminal import print_table, printable
    from repdiff.report.numbers import format_number
    from repdiff.report.verdict import describe_answers, write_notes, write_verdict

    for sentence in (*write_verdict(found), *write_notes(found)):
        print(
            textwrap.fill(printable(sentence), 100, subsequent_indent="  ", break_on_hyphens=False)
        )
    if examples := found.examples[:_EXAMPLES_LISTED]:
        cells = [
            (x.sample.id, *map(_shorten, (*describe_answers(x), x.sample.text))) for x in examples
        ]
        titles = ("changed most", "old", "new", "label", "text")
        columns = dict(zip(titles, zip(*cells, strict=True), strict=True))
        columns = {title: column for title, column in columns.items() if any(column)}
        print_table(list(columns), zip(*columns.values(), strict=True))
    rows = []
    for name, value, low, high in found.summary.itertuples():
        interval = "" if math.isnan(low) else f"{format_number(low)} to {format_number(high)}"
        rows.append([name, value, interval, found.measures[name].meaning])
    print_table(["measure", "value", "95 % interval", "meaning"], rows)


def _shorten(text: str | None) -> str | None:
    line = text and " ".join(text.split())
    return f"{line[: _LETTERS_LISTED - 1]}…" if line and len(line) > _LETTERS_LISTED else line
