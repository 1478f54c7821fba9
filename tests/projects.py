"""A copy of the project in a temporary folder, run by real Snakemake."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("Snakefile", "config.yaml", "envs", "presets", "profiles", "rules", "scripts", "src")
# A loopback port on which nothing is served.
NOWHERE = "http://127.0.0.1:9"
# The smallest experiment that prepares, trains, extracts, fits heads and measures.
DIGITS = {
    "name": "tiny",
    "studies": ["initialisation"],
    "seeds": 2,
    "train_rows": 200,
    "test_rows": 100,
    "device": "cpu",
    "network": {"depth": 8},
    "training": {"epochs": 12, "batch_size": 50, "crop_padding": 1},
    "initialisation": {"models": ["digits5"], "tasks": ["digits10"]},
}
PIN = """
from pathlib import Path
from repdiff.pipeline.cache import pins
from repdiff.pipeline.jobs.pinned import rule_digest
file = Path("src/repdiff/pipeline/cache/pins.py")
text = file.read_text()
for rule, pin in pins.PINS.items():
    line = f'"{rule}": Pin(version={pin.version}, reviewed="'
    text = text.replace(line + pin.reviewed, line + rule_digest(rule, Path("scripts")))
file.write_text(text)
for bytecode in file.parent.glob("__pycache__/pins.*"):
    bytecode.unlink()
"""


def wait_for(condition, process, pause=0.02):
    """What `condition` returns once that is true. The process must not end before."""
    while not (found := condition()):
        assert process.poll() is None, process.stdout.read()
        time.sleep(pause)
    return found


def finish(process):
    text, _ = process.communicate()
    return Outcome(process.returncode, text)


def kill(process):
    """Snakemake and all its jobs, with no chance to tidy up."""
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


@dataclass
class Outcome:
    code: int
    text: str

    @property
    def jobs(self):
        """How many jobs of each rule ran, or would run."""
        rules = Counter(re.findall(r"^(?:local)?rule (\w+):$", self.text, re.MULTILINE))
        return {rule: count for rule, count in rules.items() if rule != "all"}


@dataclass
class Project:
    folder: Path

    @classmethod
    def create(cls, folder, **config):
        folder.mkdir(parents=True, exist_ok=True)
        for part in PARTS:
            (shutil.copytree if (ROOT / part).is_dir() else shutil.copy)(ROOT / part, folder / part)
        project = cls(folder)
        project.download_from(NOWHERE)
        project.configure(**config)
        return project

    def copy(self, folder):
        """Like `cp -r`, which gives every file a new time."""
        return Project(shutil.copytree(self.folder, folder, copy_function=shutil.copy))

    def download_from(self, address):
        """Point every data set's URL at `address`, so that no test can reach another host."""
        for registry in (self.folder / "src/repdiff/datasets").rglob("registry.py"):
            registry.write_text(re.sub(r"https?://[^/\"]+", address, registry.read_text()))

    def configure(self, **changes):
        file = self.folder / "test.yaml"
        config = yaml.safe_load(file.read_text()) if file.exists() else {}
        file.write_text(yaml.safe_dump(config | changes))

    def edit(self, name, old, new):
        file = self.folder / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))

    def pin(self):
        """Take this copy's code for reviewed, as `make pins` does once its cases agree."""
        variables = os.environ | {"PYTHONPATH": str(self.folder / "src")}
        subprocess.run([sys.executable, "-c", PIN], cwd=self.folder, env=variables, check=True)

    def start(self, *arguments, configfile="test.yaml", within=(), output=subprocess.PIPE):
        command = [*within, sys.executable, "-m", "snakemake", "--cores", "2", *arguments]
        return subprocess.Popen(
            command + (["--configfile", configfile] if configfile else []),
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.folder / "src"), "NO_PROXY": "127.0.0.1"},
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def attempt(self, *arguments, **options):
        return finish(self.start(*arguments, **options))

    def run(self, *arguments, **options):
        """The jobs of a run that must succeed."""
        outcome = self.attempt(*arguments, **options)
        assert outcome.code == 0, outcome.text
        assert bool(outcome.jobs) != ("Nothing to be done" in outcome.text), outcome.text
        return outcome.jobs

    def stale(self, *arguments, **options):
        return self.run("--dry-run", *arguments, **options)

    @property
    def results(self):
        return self.folder / "results" / "tiny"

    @property
    def cache(self):
        return self.folder / "results" / "cache"

    def published(self):
        """The content of every table, figure and measurement."""
        files = sorted(filter(Path.is_file, self.results.glob("[!.]*/**/*.*")))
        return {file.relative_to(self.results).as_posix(): file.read_bytes() for file in files}

    def measured(self):
        """The measurements and training logs, without run.json and its times."""
        files = self.published().items()
        return {name: text for name, text in files if re.fullmatch(r"measurements/.*\.csv", name)}

    def records(self, folder):
        files = sorted(self.cache.glob(f"{folder}/*/record.json"))
        return [json.loads(file.read_text()) for file in files]

    def provenance(self):
        return json.loads((self.results / "measurements" / "run.json").read_text())
