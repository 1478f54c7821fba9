"""The two trees of code that are compared, each running the cases in a process of its own."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import distributions
from pathlib import Path

from pins.contents import digest_bytes
from repdiff.atomic import write_text
from repdiff.errors import InputError
from repdiff.pipeline.cache.code import PACKAGE
from repdiff.pipeline.cache.records import hardware

ROOT = PACKAGE.parents[1]
_TOOL = Path(__file__).resolve().parent
# These hold all that the jobs run. The Snakefile marks the folder in which `scripts` is found.
CODE = ("src", "scripts", "Snakefile")
# A pinned commit's digests are remembered here, outside git.
_REMEMBERED = ROOT / ".pins_cache"


@dataclass(frozen=True)
class Outcome:
    """A case gives the `digests` of its files, or else an `error`."""

    digests: dict[str, str] = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class Runner:
    """The trees, the inputs and the caches go into `scratch`. Closing `processes` ends all runs."""

    scratch: Path
    processes: ExitStack

    def run_working_tree(self, names: Sequence[str]) -> Iterator[Outcome]:
        """Start the cases on a copy, which later edits cannot reach."""
        tree = self.scratch / "working"
        for part in CODE:
            if (ROOT / part).is_dir():
                shutil.copytree(ROOT / part, tree / part, ignore=shutil.ignore_patterns("*.pyc"))
            else:
                shutil.copy(ROOT / part, tree / part)
        return self._start(tree, names)

    def run_commit(self, commit: str, names: Sequence[str]) -> Iterator[Outcome]:
        """Start those of the cases whose outcome under this commit is not remembered."""
        folder = _REMEMBERED / f"{commit}-{_digest_conditions()}"
        files = {name: folder / f"{name}.json" for name in names}
        fresh: Iterator[Outcome] = iter(())
        if missing := [name for name in names if not files[name].exists()]:
            (tree := self.scratch / commit).mkdir()
            git("archive", f"--output={tree}.tar", commit, *CODE)
            subprocess.run(["tar", "-xf", f"{tree}.tar", "-C", tree], check=True)
            fresh = self._start(tree, missing)

        def recall(name: str) -> Outcome:
            if name not in missing:
                return Outcome(json.loads(files[name].read_bytes()))
            if not (outcome := next(fresh)).error:
                write_text(files[name], json.dumps(outcome.digests))
            return outcome

        return map(recall, names)

    @cached_property
    def _inputs(self) -> Path:
        # Imported here, since it takes seconds, and a run with nothing to pin needs none of it.
        from pins.inputs import write_inputs

        write_inputs(self.scratch / "inputs")
        return self.scratch / "inputs"

    def _start(self, tree: Path, names: Sequence[str]) -> Iterator[Outcome]:
        variables = {
            "PYTHONPATH": os.pathsep.join([str(tree / "src"), str(_TOOL.parent)]),
            # With these, `device: auto` is one core of the CPU, where numbers repeat exactly.
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
        }
        command = [sys.executable, "-m", "pins.driver", str(tree), f"{tree}-cache", *names]
        process = subprocess.Popen(
            command, cwd=self._inputs, env=os.environ | variables, stdout=subprocess.PIPE
        )
        self.processes.enter_context(process)
        self.processes.callback(process.kill)

        def read_outcome(name: str) -> Outcome:
            if not (process.stdout and (line := process.stdout.readline())):
                raise InputError(f"The case {name} ended its process with {process.wait()}.")
            return Outcome(**json.loads(line))

        return map(read_outcome, names)


def git(*arguments: str) -> str:
    """Run git in the repository, and return what it prints."""
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`git {' '.join(arguments)}` failed. {done.stderr.strip()}")
    return done.stdout.strip()


@cache
def _digest_conditions() -> str:
    """Digest all but the commit that an outcome depends on: this tool, libraries and machine.

    Anything that this overlooks can only make equal code seem to differ.
    """
    writers = [ROOT / "tests" / f"{kind}_files.py" for kind in ("image", "factor")]
    texts = [file.read_text() for file in (*sorted(_TOOL.glob("*.py")), *writers)]
    libraries = sorted(f"{library.name} {library.version}" for library in distributions())
    machine = [sys.version, platform.platform(), hardware()]
    return digest_bytes(json.dumps([texts, libraries, machine]).encode())
