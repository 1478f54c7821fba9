import errno
import os
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.metadata import version

import numpy as np
import pytest
from typer.models import OptionInfo

import repdiff.cli.status
from repdiff import InputError, ReliabilityWarning
from repdiff.cli.main import COMMANDS

WITHOUT_PIPELINE = """
import sys
sys.modules["repdiff.pipeline"] = sys.modules["snakemake"] = None
from repdiff.cli.main import main
for line in ("compare a.npy b.npy", "diff a.npy b.npy --kind classifier"):
    try:
        main(line.split())
    except SystemExit as ended:
        assert not ended.code, line
assert not {"torch", "zarr", "matplotlib"} & set(sys.modules)
"""


def test_help_lists_every_command_and_imports_nothing_slow():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "repdiff", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert set(COMMANDS) <= set(done.stdout.split())
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"matplotlib", "numpy", "pandas", "snakemake", "torch", "zarr"}
    assert not imported & {"rich", "repdiff.pipeline"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example(command, name):
    said = command(name, "--help")
    assert said.code == 0
    assert said.out.count(f"repdiff {name}") > 1


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_has_its_own_name_as_its_metavar(name):
    """Typer 0.27 then spells the option as its metavar, so that --kind becomes --KIND."""
    function = getattr(import_module(f"repdiff.cli.{name}"), name)
    for parameter, annotation in function.__annotations__.items():
        for option in getattr(annotation, "__metadata__", ()):
            if isinstance(option, OptionInfo):
                assert (option.metavar or "").lower().replace("-", "_") != parameter


def test_the_version_is_the_packages(command):
    assert command("--version").out == f"repdiff {version('repdiff')}\n"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (InputError("a.npy is empty. Fill it."), "a.npy is empty. Fill it."),
        (PermissionError(errno.EACCES, "Permission denied", "out"), "out: Permission denied. Fix"),
        (OSError(errno.ENOSPC, "No space left", "out"), "out: No space left. The disk is full"),
        (MemoryError("Unable to allocate 6 GiB"), "There is not enough memory (Unable to"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "There is not enough memory"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(command, monkeypatch, error, message):
    def status():
        raise error

    monkeypatch.setattr(repdiff.cli.status, "status", status)
    said = command("status")
    assert (said.code, said.out, said.err.count("\n")) == (2, "", 1)
    assert said.err.startswith(f"repdiff: {message}")


def test_torch_running_out_of_memory_is_one_line_too(command, monkeypatch):
    import torch

    monkeypatch.setattr(repdiff.cli.status, "status", lambda: torch.empty(2**60, dtype=torch.uint8))
    said = command("status")
    assert (said.code, said.err.count("\n"), "not enough memory" in said.err) == (2, 1, True)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_the_command_without_a_word(unbuffered):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        done = subprocess.run(
            [sys.executable, "-m", "repdiff", "--version"],
            stdout=closed,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_bug_is_not_passed_off_as_a_mistake(command, monkeypatch):
    monkeypatch.setattr(repdiff.cli.status, "status", lambda: int("x"))
    with pytest.raises(ValueError, match="invalid literal"):
        command("status")


def test_a_warning_is_printed_once_and_plainly(command, monkeypatch):
    def status():
        for _ in range(2):
            warnings.warn("Few rows.", ReliabilityWarning, stacklevel=1)

    monkeypatch.setattr(repdiff.cli.status, "status", status)
    said = command("status")
    assert (said.code, said.out, said.err) == (0, "", "repdiff: warning: Few rows.\n")


def test_comparing_files_needs_nothing_of_the_pipeline(folder):
    for name, scores in zip("ab", np.random.default_rng(0).normal(size=(2, 300, 3)), strict=True):
        np.save(f"{name}.npy", scores)
    done = subprocess.run([sys.executable, "-c", WITHOUT_PIPELINE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
