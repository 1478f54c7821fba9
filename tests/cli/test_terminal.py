"""Messages of the library name flags on the command line."""

from dataclasses import fields

from repdiff.cli.terminal import as_flags
from repdiff.comparison.diff.request import DiffRequest


def test_every_argument_of_diff_becomes_its_flag():
    for name in {field.name for field in fields(DiffRequest)} - {"old", "new"}:
        flag = f"--{name.replace('_', '-')}"
        assert as_flags(f'Pass {name}="auto,0-255".') == f"Pass {flag} auto,0-255."
        assert as_flags(f"Remove {name}=.") == f"Remove {flag}."
