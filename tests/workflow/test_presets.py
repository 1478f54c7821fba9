"""The presets, as Snakemake plans them with no data present."""

from repdiff.pipeline.plan.config import STUDIES


def test_the_demo_is_the_default_and_downloads_nothing(unrun):
    jobs = unrun.stale(configfile=None)
    assert (jobs["train"], jobs["train_encoder"]) == ((4 + 1) * 3, 4 * 2)
    assert not {"download", "fetch_weights", "fetch_model"} & set(jobs)
    assert jobs["measure"] == len(STUDIES.keys() - {"benchmark"})


def test_a_config_file_does_not_inherit_from_the_demo(unrun):
    (unrun.folder / "bare.yaml").write_text("studies: [spectrum]\n")
    outcome = unrun.attempt("--dry-run", configfile="bare.yaml")
    assert outcome.jobs["train"] == 10
    assert "digits" not in outcome.text


def test_the_recipes_experiment_shares_its_plain_networks_with_the_benchmark(unrun):
    jobs = unrun.stale(configfile="presets/recipes.yaml")
    assert (jobs["prepare"], jobs["train"]) == (1 + 2 + 3, 8 * 5 + 5 + 8 * 5)


def test_the_paper_experiment_lists_all_its_jobs(unrun):
    assert unrun.stale(configfile="presets/paper.yaml") == {
        "download": 3 + 2,
        "fetch_weights": 1,
        "prepare_factors": 2,
        "train_encoder": 2 * 4 * 10,
        "encode": 2 * (9 * 10 + 2),
        "probe": 2 * ((9 * 10 + 2) * 5 + 2 * 10),
        "prepare": 2,
        "train": (4 + 7) * 10,
        "extract": (4 + 7) * 10,
        "fit_head": (4 + 2 + 2 + 7) * 10,
        "attack": (2 + 8) * 10,
        "measure": 5,
        "collect": 1,
        "tables": 1,
        "figures": 1,
        "report": 1,
    }
