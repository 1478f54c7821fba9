import os
import subprocess
import sys
from pathlib import Path

import pytest
from experiments import configure
from projects import ROOT

from repdiff.pipeline.plan.launch import RUN_FILE


def run(*given, python=sys.executable):
    return subprocess.run([python, "-m", "repdiff", "run", *given], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "There is no config.yaml in"),
        (b"name: a\ntraining:\n\tepochs: 3\n", "config.yaml, line 3: this is not YAML"),
        (b"", "config.yaml has no settings"),
        (b"- seeds\n", "config.yaml has no settings"),
        ("note: é".encode("latin-1"), "config.yaml is not UTF-8"),
        (b"seeds: 2\nseeds: 3\n", "'seeds' is set on line 1 and again on line 2"),
    ],
)
def test_a_config_that_cannot_be_read_is_a_mistake(command, content, message):
    if content is not None:
        Path("config.yaml").write_bytes(content)
    said = command("run")
    assert said.code == 2
    assert message in said.err.splitlines()[-1]
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["--dry-rum"], "no option --dry-rum"),
        (["--cores", "many"], "number of cores"),
        (["--rerun-triggers", "moon"], "invalid choice"),
        (["--configfile", "gone.yaml"], "gone.yaml: there is no such file"),
        (["--config", "seeds"], "KEY=VALUE"),
        (["--profile", "slrum"], "Did you mean 'slurm'?"),
        (["--snakefile", "other"], "repdiff runs its own"),
    ],
)
def test_a_wrong_option_is_a_mistake_of_a_line_or_two(command, given, message):
    configure()
    said = command("run", *given)
    assert said.code == 2
    assert message in said.err
    assert len(said.err.splitlines()) <= 2


def test_a_dry_run_lists_the_jobs_and_prints_no_table(command, monkeypatch):
    monkeypatch.setenv(RUN_FILE, "")  # so that the run's own value does not outlive the test
    configure()
    said = command("run", "-n", "--config", "seeds=3", "--", "all")
    assert said.code == 0
    assert (said.out + said.err).count("rule train:") == 3
    assert "results/tiny is" not in said.out


def test_a_python_whose_path_no_shell_would_take_is_refused(command, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my envs/bin/python")
    configure()
    said = command("run")
    assert said.code == 2
    assert "whose path has no spaces" in said.err


@pytest.mark.long
def test_a_run_ends_with_its_table_and_a_failed_or_partial_one_never_does(command, folder):
    # As after `make run` in a clone whose own path has a space.
    (folder / "env").symlink_to(sys.prefix)
    plan = configure()
    done = run("--cores", "2", python=folder / "env/bin/python")
    assert done.returncode == 0, done.stderr
    table = (plan.results / "tables/spectrum.md").read_text().strip()
    assert table in done.stdout
    assert "- Shared directions: The number of directions" in done.stdout
    assert done.stdout.endswith(f"{folder / plan.results / 'report.html'}\n")
    assert "results/tiny is current" in command("status").out
    assert "nothing to remove" in command("clean", "--remove").out

    os.chdir(ROOT)
    assert table in run("--directory", folder).stdout
    os.chdir(folder)
    for given in (["--dry-run"], ["--list-rules"], ["--config", "seeds=3", "--until", "prepare"]):
        done = run(*given)
        assert (done.returncode, table in done.stdout) == (0, False)
    assert "results/tiny is NOT current" in done.stdout

    configure(training={"epochs": 1, "batch_size": 50, "crop_padding": 1, "learning_rate": 1e30})
    done = run("--cores", "1")
    assert (done.returncode, table in done.stdout) == (2, False)
    assert done.stderr.splitlines()[-1].startswith("repdiff: Training diverged")
    assert not any(word in done.stderr for word in ("Traceback", "CalledProcessError", 'File "'))
    assert "setting: recipe.learning_rate 0.1 → 1e+30" in command("status").out
