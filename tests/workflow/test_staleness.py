"""Which jobs rerun after each kind of change."""

import os
import shutil

import pytest
from image_files import write_svhn
from projects import Project

pytestmark = pytest.mark.xdist_group("finished")

PUBLISHING = {"collect": 1, "tables": 1, "figures": 1, "report": 1}
MEASURING = {"measure": 3} | PUBLISHING
ALL_TRAINING = {"train": 4, "extract": 4, "fit_head": 6} | MEASURING
TRAINING_CODE = "src/repdiff/training/classifier.py"


def test_nothing_reruns_when_nothing_changed(finished):
    assert finished.run() == {}


def test_nothing_reruns_after_comments_docstrings_and_layout_are_edited(project):
    project.edit(TRAINING_CODE, "# Each epoch has", "# Edited.\n\n    # Each epoch has")
    project.edit(TRAINING_CODE, '"""Make one pass over', '"""Run an epoch over')
    project.edit("scripts/train.py", "with cached", "# A remark.\nwith cached")
    assert project.run() == {}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (TRAINING_CODE, "[seed, epoch]", "[epoch, seed]", ALL_TRAINING),
        ("src/repdiff/training/augment.py", "< 0.5", "< 0.4", ALL_TRAINING),
        (
            "src/repdiff/models/architectures/cifar_resnet.py",
            "kaiming_normal_",
            "xavier_normal_",
            ALL_TRAINING,
        ),
        ("scripts/train.py", "history[-1]", "history[0]", ALL_TRAINING),
        ("scripts/extract.py", '"layer"', '"stage"', {"extract": 4, "fit_head": 6} | MEASURING),
        ("scripts/measure.py", '== "cuda"', '== "gpu"', MEASURING),
        ("src/repdiff/report/formats.py", "digits = 4", "digits = 5", {"tables": 1, "report": 1}),
    ],
)
def test_an_edited_statement_reruns_its_stage_and_all_after_it(project, file, old, new, expected):
    project.edit(file, old, new)
    assert project.stale() == expected


def test_a_measures_code_reruns_no_training_extraction_or_head(project):
    with (project.folder / "src/repdiff/measures/discrepancy.py").open("a") as file:
        file.write("\n\ndef label_differences(p, q):\n    return np.full(len(p), 0.125)\n")
    assert project.run() == MEASURING
    assert "| 0.125 " in (project.results / "tables/sanity.md").read_text()


def test_plotting_code_reruns_figures_only(project):
    before = project.published()
    project.edit("src/repdiff/report/style.py", '"grid.color": "0.92"', '"grid.color": "0.5"')
    assert project.run() == {"figures": 1, "report": 1}
    changed = {name for name, content in project.published().items() if content != before[name]}
    assert changed == {name for name in before if name.startswith("figures/")}


def test_a_new_registry_entry_is_an_edit_of_its_rule(project):
    entry = '{"other": "repdiff.models.architectures.cifar_resnet:ResidualBlock", "resnet"'
    project.edit("src/repdiff/models/architectures/registry.py", '{"resnet"', entry)
    assert project.stale() == ALL_TRAINING


def test_one_more_seed_trains_only_its_own_models(project):
    project.configure(seeds=3, studies=["spectrum"])
    assert project.run() == {"train": 1, "extract": 1, "measure": 1} | PUBLISHING
    assert "±" in (project.results / "tables/spectrum.md").read_text()
    project.configure(studies=["sanity", "initialisation", "spectrum"])
    assert project.stale() == {"train": 1, "extract": 1, "fit_head": 3, "measure": 2} | PUBLISHING


@pytest.mark.long
def test_tables_follow_a_setting_there_and_back_with_or_without_snakemakes_records(project):
    project.configure(studies=["spectrum"])
    project.run()
    first = project.published()

    project.configure(training={"epochs": 1, "batch_size": 20})
    assert project.run() == {"train": 2, "extract": 2, "measure": 1} | PUBLISHING
    second = project.published()
    assert second["measurements/spectrum.csv"] != first["measurements/spectrum.csv"]
    assert b"1 epoch," in second["tables/spectrum.md"]

    project.configure(training={"epochs": 2, "batch_size": 20})
    assert project.run() == PUBLISHING
    assert project.published() == first

    shutil.rmtree(project.folder / ".snakemake")
    assert project.run() == {}
    project.configure(training={"epochs": 1, "batch_size": 20})
    assert project.run() == PUBLISHING
    assert project.published() == second

    shutil.rmtree(project.folder / ".snakemake")
    project.configure(training={"epochs": 3, "batch_size": 20})
    assert project.stale()["train"] == 2


def test_a_touched_data_file_reruns_nothing(project):
    for file in (project.folder / "data").rglob("*"):
        os.utime(file, (2**32, 2**32))
    assert project.run() == {}


def test_a_replaced_data_file_reruns_what_it_feeds_even_with_its_size_and_time_kept(project):
    assert project.stale() == {}
    file = project.folder / "data/train_32x32.mat"
    before = file.stat()
    write_svhn(file.parent, seed=7)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size
    svhn_only = {"prepare": 1, "train": 2, "extract": 2, "fit_head": 2, "measure": 1}
    assert project.stale() == svhn_only | PUBLISHING


def test_nothing_reruns_after_the_project_or_its_cache_and_data_are_moved(project, tmp_path):
    moved = Project(project.folder.rename(tmp_path / "somewhere else"))
    assert moved.run() == {}
    cache = moved.cache.rename(tmp_path / "cache")
    data = (moved.folder / "data").rename(tmp_path / "data")
    moved.configure(cache_dir=str(cache), data_dir=str(data), device="auto")
    assert moved.run() == {}


def test_another_experiment_shares_the_cache(project):
    assert project.stale("--config", "name=other") == PUBLISHING


def test_a_retraining_that_diverged_is_tried_again(project):
    project.configure(studies=["spectrum"], training={"epochs": 1, "learning_rate": 1e30})
    failed = project.attempt()
    assert failed.code != 0
    assert "Training diverged" in failed.text
    assert "may NOT reflect the present settings" in failed.text
    assert "Traceback" not in failed.text
    assert project.stale()["train"] == 2


def test_a_forced_retraining_that_failed_is_tried_again_and_gives_the_same_weights(project):
    (model,) = project.cache.glob("models/svhn-seed1-*")
    weights = (model / "weights.safetensors").read_bytes()
    (chunk,) = project.cache.glob("datasets/svhn-*/images.zarr/train/images/c/0/0/0/0")
    hidden = chunk.rename(project.folder / "chunk")
    failed = project.attempt("--forcerun", str(model.relative_to(project.folder)))
    assert failed.code != 0
    assert "would read as zeros" in failed.text

    hidden.rename(chunk)
    assert project.stale()["train"] == 1
    project.run("--cores", "1", "--until", "train")
    assert (model / "weights.safetensors").read_bytes() == weights


AFTER_ONE_MODEL = {"extract": 1, "fit_head": 1, "measure": 1} | PUBLISHING


def test_all_that_came_from_a_retrained_model_is_made_again_even_in_a_later_run(project):
    (model,) = (
        path.relative_to(project.folder) for path in project.cache.glob("models/svhn-seed1-*")
    )
    assert project.stale("--forcerun", str(model)) == {"train": 1} | AFTER_ONE_MODEL
    shutil.rmtree(project.folder / model)
    assert project.stale() == {"train": 1} | AFTER_ONE_MODEL
    assert project.run("--until", "train") == {"train": 1}
    assert project.run() == AFTER_ONE_MODEL
    assert project.stale() == {}


def test_a_deleted_data_set_is_converted_again_and_retrains_nothing(project):
    shutil.rmtree(*project.cache.glob("datasets/cifar10-*"))
    assert project.run() == {"prepare": 1}
    assert project.stale() == {}


def test_a_deleted_measurement_comes_back_with_its_tables(project):
    before = project.published()
    (project.results / "measurements/training/svhn-seed0.csv").unlink()
    assert project.run() == PUBLISHING
    assert project.published() == before


def test_a_deleted_table_is_made_again(project):
    before = project.published()
    (project.results / "tables/sanity.tex").unlink()
    assert project.run() == {"tables": 1}
    assert project.published() == before


def test_a_dropped_study_leaves_none_of_its_files_and_all_of_the_users(project):
    (project.results / "tables/mine.txt").write_text("notes")
    project.configure(studies=["spectrum"])
    assert project.run() == PUBLISHING
    assert not [name for name in project.published() if "sanity" in name or "svhn" in name]
    assert project.published()["tables/mine.txt"] == b"notes"
