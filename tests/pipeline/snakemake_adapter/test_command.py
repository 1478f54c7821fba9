"""The profiles and the cores that Snakemake is given."""

import os
from pathlib import Path

import pytest

from repdiff.pipeline.snakemake_adapter.command import (
    MOST_DEFAULT_CORES,
    SnakemakeCommand,
    parse_options,
)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "an author's é").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("SNAKEMAKE_PROFILE", raising=False)


def options(*given):
    return parse_options(given)[1]


def write_profile(name, text):
    Path("profiles", name).mkdir(parents=True)
    Path("profiles", name, "config.yaml").write_text(text)


def test_cores_have_a_default_that_options_and_profiles_override():
    assert options().cores == min(len(os.sched_getaffinity(0)), MOST_DEFAULT_CORES)
    assert options("-c", "37").cores == 37
    write_profile("big", "cores: 41\n")
    assert options("--profile", "big").cores == 41


@pytest.mark.parametrize(
    "given", [["--profile", "slurm"], ["--profile=profiles/slurm/"]], ids=["name", "path"]
)
def test_a_profile_is_the_users_own_or_else_the_packages(given):
    assert options(*given).executor == "slurm"
    write_profile("slurm", "jobs: 123\n")
    assert (options(*given).executor, options(*given).jobs) == (None, 123)


def test_the_default_profile_stays_in_force_under_all_others(monkeypatch):
    write_profile("default", "keep-going: true\n")
    write_profile("site", "retries: 5\n")
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "site")
    found = options()
    assert (found.keep_going, found.retries, found.nolock) == (True, 5, True)
    assert [trigger.name for trigger in found.rerun_triggers] == ["MTIME"]
    assert options("--workflow-profile", "none", "--profile", "none").nolock


@pytest.mark.parametrize(
    ("given", "waits", "log"),
    [([], True, False), (["-n"], False, True), (["-p"], True, True), (["-q", "all"], True, True)],
)
def test_the_log_is_shown_if_an_option_is_about_it_or_no_job_is_run(given, waits, log):
    command = SnakemakeCommand(given)
    assert (command.waits_for_jobs, command.asks_for_log) == (waits, log)
