"""The files of a comparison: its page, its measures as JSON, and its samples as CSV."""

import json
import os
from pathlib import Path

import numpy as np

from repdiff.atomic import write_text
from repdiff.comparison.result import Comparison
from repdiff.errors import InputError
from repdiff.spreadsheets import csv_text


def save_comparison(found: Comparison, folder: str | os.PathLike) -> None:
    """Write samples.csv, diff.json and diff.html into a folder, which is made if need be."""
    from repdiff.report.diff_page import draw_page  # Only the page needs Matplotlib.

    files = {
        "samples.csv": csv_text(found.samples),
        "diff.json": summary_as_json(found),
        "diff.html": draw_page(found),
    }
    for name, text in files.items():
        write_text(check_folder(folder) / name, text.encode(errors="replace").decode())


def summary_as_json(found: Comparison) -> str:
    """Write each measure with its interval. What is missing or infinite becomes null."""
    numbers = found.summary.astype(object).where(np.isfinite(found.summary), None)
    return json.dumps(numbers.to_dict("index"), indent=2) + "\n"


def check_folder(given: str | os.PathLike) -> Path:
    """Return the path of a folder that can be written to, or be made."""
    folder = Path(given).expanduser()
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is no folder that can be written to. Choose another.")
    return folder
