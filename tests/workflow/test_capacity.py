"""The capacity study, from an MPI3D file to its tables and figures."""

import numpy as np
import pandas as pd
import pytest
from factor_files import TINY, write_mpi3d
from projects import Project, kill, wait_for
from safetensors.torch import save_file

from repdiff.checksums import md5_of
from repdiff.models.architectures.resnet18 import resnet18
from repdiff.probes.symmetry import FACTOR

pytestmark = pytest.mark.xdist_group("capacity")

PUBLISHING = {"collect": 1, "tables": 1, "figures": 1, "report": 1}
CAPACITY = {
    "datasets": ["mpi3d_toy"],
    "rows": 400,
    "representations": ["raw", "conv_supervised"],
    "settings": {"conv_supervised": {"widths": [2, 2, 2, 2], "features": 8, "steps": 2}},
    "analyses": ["dci_linear", "compactness"],
    "traced": ["raw"],
    "crossing": ["raw", "conv_supervised"],
    "probes": {"steps": 20, "width_multipliers": [0.3, 2], "trace_steps": 10, "trace_points": 3},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capacity")
    project = Project.create(folder, name="tiny", studies=["capacity"], seeds=2, capacity=CAPACITY)
    # The full grid of rows, with images of a few pixels.
    registry = "src/repdiff/datasets/factors/registry.py"
    project.edit(registry, '"side": 64, "variant_rows"', f'"side": {TINY}, "variant_rows"')
    (folder / "data").mkdir()
    write_mpi3d(folder / "data" / "mpi3d_toy.npz")
    project.run()
    return project


def measurements(project):
    return pd.read_csv(project.results / "measurements/capacity.csv")


def test_the_factors_drawn_into_the_pixels_are_read_back_under_their_own_names(finished):
    rows = measurements(finished).query("representation == 'raw' and probe == 'least_squares'")
    scores = rows[rows["measure"].isin(["r2", "accuracy"])]
    assert set(scores["factor"]) >= {"colour", "camera", "vertical", "mean"}
    np.testing.assert_allclose(scores["value"], 1, atol=1e-6)


def test_every_question_has_its_table_and_figure(finished):
    files = set(finished.published())
    for ending in ("", "-factors", "-dci", "-mixes", "-bounds", "-crossing", "-compactness"):
        assert f"tables/capacity{ending}.tex" in files
    for ending in ("", "-mpi3d_toy-factors", "-mpi3d_toy-bounds", "-mpi3d_toy-mixes"):
        assert f"figures/capacity{ending}.pdf" in files
    assert "measurements/training/mpi3d_toy-conv_supervised-seed1.csv" in files
    assert finished.provenance()["datasets"]["mpi3d_toy"]["status"] == "unverifiable"


def test_the_table_prints_the_mean_of_the_measured_scores(finished):
    table = pd.read_csv(finished.results / "tables/capacity.csv")
    printed = table.set_index(["probe", "representation"]).loc["mlp", "raw"]
    rows = measurements(finished).query(
        "probe == 'mlp' and representation == 'raw' and factor == 'mean'"
    )
    for column, chosen in (
        ("linear_r2", "measure == 'r2' and capacity == 0"),
        ("explicitness", "measure == 'explicitness'"),
    ):
        assert sorted(rows.query(chosen)["seed"]) == [0, 1]
        assert printed[column] == pytest.approx(rows.query(chosen)["value"].mean())


def test_a_width_with_negative_capacity_is_left_out_and_the_results_say_so(finished):
    assert measurements(finished)["capacity"].min() == 0
    messages = [warning["message"] for warning in finished.provenance()["warnings"]]
    assert any("raw on mpi3d_toy, mlp: Left out the widths 2:" in text for text in messages)
    assert b"see report.html" in finished.published()["tables/capacity.md"]


def test_one_more_representation_trains_only_its_own_probes(project):
    before = measurements(project)
    save_file(resnet18(3).state_dict(), project.folder / "mine.safetensors")
    more = {
        "representations": [*CAPACITY["representations"], "pretrained"],
        "settings": CAPACITY["settings"]
        | {"pretrained": {"like": "resnet18_imagenet", "image_size": 8}},
        "imagenet_weights": "mine.safetensors",
    }
    project.configure(capacity=CAPACITY | more)
    assert project.run() == {"encode": 1, "probe": 2, "measure": 1} | PUBLISHING
    after = measurements(project)
    added = after["representation"] == "pretrained"
    assert added.any()
    pd.testing.assert_frame_equal(after[~added].reset_index(drop=True), before)

    save_file(resnet18(3).state_dict(), project.folder / "mine.safetensors")
    assert project.stale() == {"encode": 1, "probe": 2, "measure": 1} | PUBLISHING


def test_a_probe_setting_reruns_only_the_probes_that_read_it(project):
    project.configure(capacity=CAPACITY | {"probes": CAPACITY["probes"] | {"trace_steps": 20}})
    assert project.stale() == {"probe": 1, "measure": 1} | PUBLISHING


def test_the_code_of_another_representations_features_reruns_nothing(project):
    project.edit("src/repdiff/pipeline/jobs/representations/resnets.py", "= 128", "= 64")
    assert project.stale() == {}


def test_a_deleted_figure_of_one_question_is_drawn_again(project):
    (project.results / "figures/capacity-mpi3d_toy-mixes.png").unlink()
    assert project.stale() == {"figures": 1}


@pytest.mark.long
def test_a_killed_probe_job_resumes_to_the_numbers_of_an_unbroken_one(tmp_path):
    capacity = {"datasets": ["sprites"], "rows": 300, "representations": ["noisy_labels"]}
    capacity |= {"analyses": [], "traced": [], "families": ["mlp"]}
    capacity["probes"] = {"steps": 3000, "width_multipliers": [2, 4, 8]}
    unbroken = Project.create(
        tmp_path / "a", name="tiny", studies=["capacity"], seeds=2, capacity=capacity
    )
    unbroken.edit("src/repdiff/probes/checkpoint.py", "_SHARE = 10.0", "_SHARE = 0.0")
    killed = unbroken.copy(tmp_path / "b")
    unbroken.run()
    process = killed.start()
    wait_for(lambda: list(killed.cache.glob("checkpoints/*.safetensors")), process)
    kill(process)
    killed.run()
    assert any("resumed_after_parts" in record["facts"] for record in killed.records("probes"))
    assert killed.measured() == unbroken.measured()
    assert not list(killed.cache.glob("checkpoints/*"))


@pytest.mark.long
def test_rounds_symmetry_and_the_other_scores_of_ease_reach_the_tables(tmp_path):
    small = {"widths": [4, 4, 8, 8], "features": 8, "batch_size": 16, "steps": 10}
    capacity = {
        "datasets": ["sprites"],
        "rows": 300,
        "representations": ["noisy_labels", "random_mix", "conv_supervised", "exact"],
        "settings": {
            "conv_supervised": small | {"rounds": 2, "tolerance": 1e-9},
            "exact": {"like": "noisy_labels", "noise": 1e-3},
        },
        "symmetric": ["mlp", "least_squares"],
        "analyses": ["disentanglement", "data_curve"],
        "accuracy": [],
        "traced": [],
        "probes": {"steps": 40, "width_multipliers": [4]},
    }
    project = Project.create(
        tmp_path, name="tiny", studies=["capacity"], capacity=capacity, seeds=2
    )
    project.run()

    def table(ending):
        return pd.read_csv(project.results / f"tables/capacity-{ending}.csv")

    ease = table("ease").set_index("representation")
    assert ease["sap"].idxmax() == ease["mig"].idxmax() == ease["mdl_share"].idxmin() == "exact"
    assert list(table("agreement")["score"]) == ["mig", "sap", "modularity", "irs", "mdl_share"]
    assert table("factors")["symmetric_orientation"].notna().sum() == 8
    assert list(table("networks")["rounds_trained"]) == [2]
    assert "figures/capacity-sprites-data.pdf" in project.published()
    assert any("still rose" in each["message"] for each in project.provenance()["warnings"])
    scores = measurements(project).query("measure == 'r2' and probe == 'least_squares'")
    by_factor = scores.groupby("factor")["value"].mean()
    assert by_factor["mean"] == pytest.approx(by_factor.drop(["mean", FACTOR]).mean())


def test_a_checksum_that_is_added_verifies_the_results_and_computes_nothing(finished, tmp_path):
    project = finished.copy(tmp_path / "project")
    md5s = {"mpi3d_toy.npz": md5_of(project.folder / "data" / "mpi3d_toy.npz")}
    home = 'disentanglement_dataset",'
    project.edit("src/repdiff/datasets/factors/registry.py", home, f"{home} {md5s},")
    assert project.run("--until", "collect") == {"collect": 1}
    assert project.provenance()["datasets"]["mpi3d_toy"]["status"] == "verified"
