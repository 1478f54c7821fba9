"""`repdiff capacity`: the loss–capacity curve of a feature file."""

import re
from collections.abc import Collection, Iterator
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from repdiff.cli.flags import flag
from repdiff.cli.terminal import messages_in_flags, print_table, printable, steps
from repdiff.errors import InputError, suggest
from repdiff.overwriting import check_folder, check_replaceable, content_of

if TYPE_CHECKING:
    import pandas as pd

_CURVE_FILE = re.compile(r"curve\.csv|curve(-factors(\.\d+)?)?\.(pdf|png)")
_SCORES = {
    "informativeness": "best R2",
    "explicitness": "explicitness",
    "accuracy_informativeness": "best accuracy",
}


def capacity(
    features: Annotated[
        str, typer.Argument(metavar="FEATURES", help="A row for each sample: PATH or PATH:KEY.")
    ],
    factors: Annotated[
        str, typer.Argument(metavar="FACTORS", help="Likewise, with a column for each factor.")
    ],
    out: Annotated[Path | None, flag("DIR", "Write curve.csv and figures there.")] = None,
    force: Annotated[bool, flag(None, "Replace the curve in DIR.", "--force")] = False,
    probe: Annotated[
        str, flag("NAME", "mlp, mlp_per_factor, linear, least_squares, fourier or forest.")
    ] = "mlp",
    categorical: Annotated[
        str, flag("NAMES", "Factors that also get an accuracy, as text does.")
    ] = "",
    seeds: Annotated[str, flag("LIST", "One curve for each: 0,1,2.")] = "0",
    split: Annotated[str, flag("SHARES", "Of training, validation and test rows.")] = "0.8,0.1,0.1",
    split_seed: Annotated[int, flag(None, "Draws those rows.")] = 0,
    importance: Annotated[
        str | None, flag("NAME", "linear or forest: adds disentanglement and completeness.")
    ] = None,
    pool: Annotated[
        str, flag("HOW", "For maps and tokens: flatten, mean, cls or last.")
    ] = "flatten",
    device: Annotated[str, flag("NAME", "auto, cpu or cuda.")] = "auto",
    settings: Annotated[
        list[str] | None, flag("NAME=VALUE", "A setting of docs/probes.md. Repeatable.", "--set")
    ] = None,
) -> None:
    """Train probes of growing capacity to read factors out of features, and score the curve.

    Rows are matched by id where both files have ids, and else by position.
    The formats are those of `repdiff compare`.

    \b
    Examples:
      repdiff capacity codes.npy factors.csv
      repdiff capacity f.zarr:layer4 samples.csv:size,angle --out curve
      repdiff capacity d.npz:codes d.npz:factors --probe forest --seeds 0,1,2
      repdiff capacity codes.npy factors.csv --set width_multipliers=2,8,32
    """
    from repdiff.api.capacity import capacity_curve
    from repdiff.readers.location import named_files

    keywords = _parse_settings(settings or [])
    keywords["seeds"] = _parse_numbers("--seeds", seeds, int)
    keywords["split"] = _parse_numbers("--split", split, float)
    keywords |= {"probe": probe, "importance": importance, "pool": pool, "device": device}
    keywords |= {"categorical": _split_list(categorical), "split_seed": split_seed}
    if out is not None:
        _check_out_folder(out, force, named_files([features, factors]))
    with messages_in_flags():
        with steps(None) as start:
            start(f"Training {probe} probes")
            curve = capacity_curve(features, factors, **keywords)
        _print_curve(curve)
        if out is not None:
            _write_curve(curve, features, factors, out, force)


def _split_list(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.strip("[]").split(","))))


def _parse_numbers(flag: str, text: str, kind: type) -> list[Any]:
    try:
        return [kind(item) for item in _split_list(text)]
    except ValueError:
        numbers = "whole numbers" if kind is int else "numbers"
        raise InputError(f"{flag} takes {numbers} joined by commas, not {text!r}.") from None


def _parse_settings(given: list[str]) -> dict[str, Any]:
    """Read each NAME=VALUE. Values stay text, which `ProbeSettings` converts and checks."""
    from repdiff.probes.settings import ProbeSettings

    fields, settings = ProbeSettings.model_fields, dict[str, Any]()
    for item in given:
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"--set {item!r} must have the form steps=1000.")
        if name not in fields:
            raise InputError(f"--set: there is no setting {name!r}. {suggest(name, fields)}")
        settings[name] = _split_list(value) if isinstance(fields[name].default, tuple) else value
    return settings


def _print_curve(curve: "pd.DataFrame") -> None:
    """Print the mean curve, and the scores of each factor."""
    from repdiff.readers.factors import MEAN

    probe, seeds = curve["probe"].iloc[0], curve["seed"].nunique()
    own = curve[curve["probe"] == probe]
    print(f"{probe} probes, scored on test rows" + f", mean of {seeds} seeds" * (seeds > 1))
    points = own[own["measure"].eq("r2") & own["factor"].eq(MEAN)].groupby(["capacity", "width"])
    shown = [True, bool(own["width"].any()), True, seeds > 1]
    header = ["capacity", "width", "mean R2", "standard error"]
    rows = [
        [int(capacity), int(width), float(values.mean()), float(values.sem())]
        for (capacity, width), values in points["value"]
    ]
    print_table(list(compress(header, shown)), (list(compress(row, shown)) for row in rows))

    means = own.groupby(["factor", "measure"])["value"].mean().to_dict()
    scores = [name for name in _SCORES if (own["measure"] == name).any()]
    factors = [name for name in own["factor"].unique() if name != MEAN]
    print_table(
        ["factor", *(_SCORES[name] for name in scores)],
        ([factor, *(means.get((factor, name)) for name in scores)] for factor in (*factors, MEAN)),
    )
    overall = curve[curve["factor"] == MEAN].groupby("measure")["value"].mean()
    if dci := [name for name in ("disentanglement", "completeness") if name in overall]:
        print_table(dci, [[float(overall[name]) for name in dci]])
    if "explicitness" in scores:
        print(
            "\nExplicitness is 1 if the smallest probe does as well as any, even if all do badly."
        )


def _check_out_folder(out: Path, force: bool, inputs: Collection[Path]) -> list[Path]:
    """Refuse a folder that cannot take the curve, and return the files of an earlier one there."""
    check_folder(out)
    earlier = sorted(file for file in out.glob("curve*") if _CURVE_FILE.fullmatch(file.name))
    check_replaceable(earlier, _is_of_a_curve, inputs)
    if earlier and not force:
        raise InputError(f"{earlier[0]} is already there. Name another folder, or add --force.")
    return earlier


def _is_of_a_curve(file: Path) -> bool:
    """A curve is known by its table's header, and its figures by lying beside that table."""
    from repdiff.probes.records import COLUMNS

    header = content_of(file.with_name("curve.csv")).partition(b"\n")[0].rstrip()
    as_drawn = file.suffix == ".csv" or b"Matplotlib" in content_of(file)
    return header.startswith(",".join(COLUMNS).encode()) and as_drawn


def _write_curve(
    curve: "pd.DataFrame", features: str, factors: str, out: Path, force: bool
) -> None:
    """Write every row as CSV, and figures of the mean curve and of each factor's."""
    from repdiff.atomic import atomic
    from repdiff.readers.location import named_files
    from repdiff.spreadsheets import csv_text

    files = {"curve.csv": csv_text(curve).encode()}
    files |= _draw_figures(curve, Path(features).name, Path(factors).name)
    # Asked again, since training takes a while.
    earlier = _check_out_folder(out, force, named_files([features, factors]))
    for name, content in files.items():
        with atomic(out / name) as partial:
            partial.write_bytes(content)
    for stale in (file for file in earlier if file.name not in files):
        stale.unlink()
    print(f"\nWrote {', '.join(files)} in {printable(str(out))}")


def _draw_figures(
    curve: "pd.DataFrame", features: str, factors: str
) -> Iterator[tuple[str, bytes]]:
    from repdiff.pipeline.studies.capacity.figures import capacity_figures
    from repdiff.report.layout import render
    from repdiff.report.settings import Style
    from repdiff.report.style import Theme

    scores = curve[curve["measure"].eq("r2") & curve["probe"].eq(curve["probe"].iloc[0])]
    rows = scores.assign(dataset="own", representation="own features")
    theme = Theme(Style(names={"own": printable(factors), "own features": printable(features)}))
    with theme.applied():
        for drawing in capacity_figures(rows, theme):
            for kind, content in render(drawing.figure, ("pdf", "png")).items():
                yield f"curve{drawing.ending.removeprefix('-own')}.{kind}", content
