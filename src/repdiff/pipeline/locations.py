"""Where the workflow's own files are: inside the installed package, or around it in a clone."""

from pathlib import Path

from repdiff.errors import InputError

CONFIG = Path("config.yaml")


def workflow_folder() -> Path:
    """Find the folder of the Snakefile, with its rules, scripts, presets and profiles."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "workflow", package.parents[1]):
        if (folder / "Snakefile").is_file():
            return folder
    raise InputError(f"{package} has lost its workflow. Install repdiff again.")
