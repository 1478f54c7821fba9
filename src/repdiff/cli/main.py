"""The `repdiff` command. Its modules import what is slow only once a command runs."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from repdiff.errors import ReliabilityWarning, describe_error

COMMANDS = ("diff", "init", "doctor", "run", "status", "clean", "figures", "compare", "capacity")


class _PassingOn(TyperCommand):
    """A command whose arguments reach it exactly as typed, `--` included."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        super().parse_args(ctx, [word for word in args if word in ctx.help_option_names])
        ctx.args = args
        return args


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake ends with a message and status 2, and no traceback."""
    try:
        with _plain_warnings(), _flushing_stdout():
            _build_application()(args=arguments, prog_name="repdiff")
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if (message := describe_error(error)) is None:
            raise
        print(f"repdiff: {message}", file=sys.stderr)
        sys.exit(2)


def _build_application() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        # Importing what Rich draws help with would take as long as all the rest of a start.
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_repdiff)
    for name in COMMANDS:
        command = getattr(import_module(f"repdiff.cli.{name}"), name)
        if name == "run":
            app.command(name, cls=_PassingOn, options_metavar="[SNAKEMAKE OPTIONS]")(command)
        else:
            app.command(name)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"repdiff {version('repdiff')}")
        raise typer.Exit


def _repdiff(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version and exit."),
    ] = False,
) -> None:
    """Do two networks make the same decisions downstream? How easy is a representation to use?"""


@contextmanager
def _flushing_stdout() -> Iterator[None]:
    """Flush at the end, since only then does buffered output meet a closed pipe or a full disk."""
    try:
        yield
    finally:
        sys.stdout.flush()


@contextmanager
def _plain_warnings() -> Iterator[None]:
    """Print each warning about a number once, without the source line that Python would add."""
    shown: set[str] = set()
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if not issubclass(category, ReliabilityWarning):
                usual(message, category, *place, **more)
            elif str(message) not in shown:
                shown.add(str(message))
                print(f"repdiff: warning: {message}", file=sys.stderr)

        warnings.simplefilter("always", ReliabilityWarning)
        warnings.showwarning = show
        yield
