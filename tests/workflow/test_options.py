"""No way of calling Snakemake gives a stale result, or loses a model."""

import os
import re
import shutil

import pytest
from projects import DIGITS, Project

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("unbroken")]

PUBLISHING = {"collect": 1, "tables": 1, "figures": 1, "report": 1}
WITH_CKA = DIGITS["initialisation"] | {"measures": ["cka"]}
TABLE = "results/tiny/tables/initialisation.csv"


@pytest.fixture
def project(unbroken, tmp_path):
    return unbroken.copy(tmp_path / "project")


def weights(project):
    return {file: file.stat().st_ino for file in project.cache.glob("models/*/weights.*")}


def refusal(outcome):
    assert outcome.code == 2, outcome.text
    assert "Traceback" not in outcome.text
    return outcome.text


def test_a_file_that_is_asked_for_by_name_is_current_or_refused(project):
    project.configure(initialisation=WITH_CKA)
    extra = "results/tiny/figures/initialisation-training.png"
    assert "is from other settings or code" in refusal(project.attempt(extra))
    assert "is not current" in refusal(project.attempt("--report", "report.zip"))
    os.utime(project.folder / TABLE, (2**32, 2**32))
    assert project.run(TABLE) == {"measure": 1, "collect": 1, "tables": 1}
    assert "td_cls" not in (project.folder / TABLE).read_text()


def test_a_forced_measurement_comes_back_with_its_tables(project):
    assert project.stale("--forcerun", "results/tiny/measurements/run.json") == PUBLISHING


def test_jobs_are_limited_in_rate_only_if_the_user_sets_a_limit(project):
    def limits(*arguments):
        outcome = project.attempt("--verbose", *arguments, "--forcerun", "report")
        assert (outcome.code, outcome.jobs) == (0, {"report": 1}), outcome.text
        return re.findall(r"Submitting maximum (\d+) job", outcome.text)

    assert limits() == []
    assert limits("--max-jobs-per-timespan", "5/1s") == ["5"]


def test_touch_is_refused_while_anything_is_due(project):
    assert project.attempt("--touch").code == 0
    project.run("--forcerun", "fit_head", "--config", "name=other")
    assert "--touch would pass off" in refusal(project.attempt("--touch"))
    for stamp in project.results.glob(".stamps/*"):
        os.utime(stamp, (2**32, 2**32))
    assert project.run() == PUBLISHING


@pytest.mark.parametrize(
    ("name", "again"), [("measurements/initialisation.csv", PUBLISHING), ("report.html", None)]
)
def test_a_published_file_that_was_cut_short_is_named_and_restored(project, name, again):
    file = project.results / name
    whole, before = file.read_text(), file.stat()
    file.write_text(whole[:-30])
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    outcome = project.attempt()
    assert f"replaces results/tiny/{name}" in outcome.text
    assert outcome.jobs == (again or {"report": 1})
    assert file.read_text() == whole


def test_a_users_file_with_the_name_of_a_result_stops_the_run(project):
    (mine := project.results / "figures/initialisation.svg").write_text("mine")
    project.configure(style={"formats": ["svg"]})
    assert "initialisation.svg exists, and repdiff" in refusal(project.attempt())
    assert mine.read_text() == "mine"


def test_a_number_that_was_edited_in_the_cache_is_never_published(project):
    (file,) = project.cache.glob("measurements/*/measurements.csv")
    file.write_text(file.read_text().replace(",0.", ",0.9"))
    shutil.rmtree(project.results)
    outcome = project.attempt()
    assert f"{file.parent.name}, measurements.csv was edited" in outcome.text
    assert not project.published()


def test_no_option_deletes_a_finished_model(project):
    before = weights(project)
    model = str(next(iter(before)).parent.relative_to(project.folder))
    assert "Snakemake might delete it" in refusal(project.attempt(model, "--delete-all-output"))
    assert "--all-temp would" in refusal(project.attempt("--all-temp"))
    assert project.attempt("--delete-all-output", "--forceall").code == 0
    assert not project.published()
    assert weights(project) == before
    assert project.stale() == PUBLISHING


def test_without_the_profile_kept_models_stay_and_the_results_are_whole(project, unbroken):
    before = weights(project)
    project.edit("scripts/train.py", "history[-1]", "history[len(history) - 1]")
    project.configure(keep_models=True)
    for _ in range(2):
        assert "train" not in project.run("--workflow-profile", "none", "--rerun-incomplete")
        assert project.published().keys() == unbroken.published().keys()
    assert weights(project) == before


def test_forcing_models_that_another_experiment_shares_names_it(project):
    outcome = project.attempt("--dry-run", "--forcerun", "train", "--config", "name=other")
    assert "The experiment tiny in" in outcome.text


def test_a_folder_that_cannot_be_written_is_named_before_any_job(tmp_path):
    project = Project.create(tmp_path, **DIGITS)
    project.results.parent.mkdir()
    project.results.write_text("A file is in the way.")
    outcome = project.attempt()
    assert f"{project.results} cannot be written" in refusal(outcome)
    assert not outcome.jobs
