"""`repdiff figures`: tables, figures and report again, from measurements alone."""

from pathlib import Path
from typing import Annotated

import typer


def figures(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="An experiment's results, with measurements/.")
    ],
    style: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Style settings, or a config with a style section."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write here, and leave DIR as it is.")
    ] = None,
) -> None:
    """Redraw tables, figures and report from DIR/measurements alone.

    It needs no models, data or torch. The style file sets size, font, colours,
    formats and names, and selects and orders rows and curves.

    \b
    Examples:
      repdiff figures results/demo
      repdiff figures results/demo --style config.yaml
      repdiff figures results/demo --style neurips.yaml --out paper/results
    """
    from repdiff.pipeline.plan.config import read_style
    from repdiff.pipeline.plan.redraw import redraw
    from repdiff.report.settings import Style

    if folder.name == "measurements" and (folder / "run.json").is_file():
        folder = folder.parent
    redraw(folder, read_style(style) if style else Style(), out or folder, [style] if style else [])
    print(f"The report is {(out or folder) / 'report.html'}, beside tables/ and figures/.")
