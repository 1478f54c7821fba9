"""What `repdiff capacity` prints and writes."""

import os
import re
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

import pandas as pd

from repdiff.atomic import atomic
from repdiff.cli.terminal import print_table, printable
from repdiff.errors import InputError
from repdiff.readers.factors import MEAN
from repdiff.spreadsheets import csv_text

_OURS = re.compile(r"curve\.csv|curve(-factors(\.\d+)?)?\.(pdf|png)")
_SCORES = {
    "informativeness": "best R2",
    "explicitness": "explicitness",
    "accuracy_informativeness": "best accuracy",
}


def print_curve(curve: pd.DataFrame) -> None:
    """The mean curve, and the scores of each factor."""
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


def check_free(out: Path, force: bool) -> list[Path]:
    """The files of an earlier curve in `out`, which only `force` allows."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder. Give --out a folder.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} may not be written to. Give --out another folder.")
    earlier = sorted(file for file in out.glob("curve*") if _OURS.fullmatch(file.name))
    if earlier and not force:
        raise InputError(f"{earlier[0]} is already there. Name another folder, or add --force.")
    return earlier


def write_curve(curve: pd.DataFrame, features: str, factors: str, out: Path, force: bool) -> None:
    """Every row as CSV, and figures of the mean curve and of each factor's."""
    files = {"curve.csv": csv_text(curve).encode()}
    files |= _figures(curve, Path(features).name, Path(factors).name)
    # Asked again, since training takes a while.
    earlier = check_free(out, force)
    for name, content in files.items():
        with atomic(out / name) as partial:
            partial.write_bytes(content)
    for stale in (file for file in earlier if file.name not in files):
        stale.unlink()
    print(f"\nWrote {', '.join(files)} in {printable(str(out))}")


def _figures(curve: pd.DataFrame, features: str, factors: str) -> Iterator[tuple[str, bytes]]:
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
