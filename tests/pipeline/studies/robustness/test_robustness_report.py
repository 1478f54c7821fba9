import numpy as np
import pandas as pd
import pytest
from made_up_results import EFFECTS, read_results, robustness_rows, write_results
from projects import ROOT
from scipy import stats

from repdiff.pipeline.plan.config import resolve
from repdiff.pipeline.plan.experiment import Plan
from repdiff.pipeline.studies.robustness.orderings import ORDERINGS
from repdiff.report.figures import curves_of
from repdiff.report.formats import format_table
from repdiff.report.settings import Style
from repdiff.report.summaries import recipe_differences
from repdiff.report.tables import tables_of


def study_of(folder, rows, **style):
    write_results(folder, robustness=rows)
    return read_results(folder, **style)[0]


def test_a_difference_gets_the_interval_of_a_paired_t_test():
    random, rows = np.random.default_rng(1), robustness_rows(seeds=5)
    shared = random.normal(size=5)
    effects = {recipe: shared + random.normal(0, 0.1, 5) for recipe in EFFECTS}
    rows["value"] = [
        (effects[recipe][i] + effects[recipe][j]) / 2
        for recipe, i, j in rows[["recipe", "seed_a", "seed_b"]].to_numpy()
    ]
    found = recipe_differences(rows).set_index(["recipe", "measure"])
    for recipe, baseline in (("crop", "plain"), ("adversarial", "standard")):
        low, high = stats.ttest_rel(effects[recipe], effects[baseline]).confidence_interval()
        assert list(found.loc[recipe, "td_cls"][["low", "high"]]) == pytest.approx([low, high])
        assert list(found.loc[recipe, "d_cka"][["low", "high"]]) == pytest.approx([-high, -low])
    assert "plain" not in found.index


def test_only_attacked_recipes_have_an_accuracy_under_attack(tmp_path):
    tables = tables_of(study_of(tmp_path, robustness_rows()))
    table = tables["robustness"].frame.set_index("recipe")
    assert dict(table["td_cls"] - 0.4) == pytest.approx(EFFECTS)
    assert dict(table["attacked_accuracy"].dropna()) == pytest.approx(
        {"standard": 0.24, "adversarial": 0.4}
    )
    assert "ε = 8/255 and 20 steps of 2/255" in tables["robustness"].caption
    stars = {
        row[0]: "*" in row[2]
        for row in format_table(tables["robustness-differences"], Style()).rows
    }
    assert (stars["Flip"], stars["Crop"]) == (False, True)


def test_a_hidden_baseline_is_still_subtracted(tmp_path):
    show = {"robustness": {"recipes": ["adversarial", "crop"], "measures": ["cka", "td_cls"]}}
    table = tables_of(study_of(tmp_path, robustness_rows(), show=show))["robustness-differences"]
    assert table.measures == ["d_cka", "td_cls"]
    assert list(table.frame["recipe"]) == ["adversarial", "crop"]
    assert list(table.frame["td_cls"]) == pytest.approx([-0.08, -0.1])


def findings(study):
    return filter(None, (ordering.judge(study) for ordering in ORDERINGS))


def test_orderings_are_judged_by_their_intervals(tmp_path):
    found = {f.claim: f.verdict for f in findings(study_of(tmp_path, robustness_rows()))}
    assert found.pop("Flipping lowers TD") == "unclear"
    assert found.pop("Gaussian noise raises TD") == "opposite"
    assert list(found.values()) == ["same direction"] * 6


def test_two_seeds_give_no_interval_and_so_no_verdict(tmp_path):
    study = study_of(tmp_path, robustness_rows(seeds=2))
    assert tables_of(study)["robustness-differences"].frame["td_cls_low"].isna().all()
    assert {finding.verdict for finding in findings(study)} == {"unclear"}


def test_the_paper_is_not_quoted_for_other_data(tmp_path):
    assert not list(findings(study_of(tmp_path / "a", robustness_rows().replace("cifar5", "own"))))
    study = study_of(tmp_path / "b", robustness_rows())
    study.run["config"]["datasets"]["cifar5"]["groups"][0].append("truck")
    assert not list(findings(study))


def test_each_recipe_is_drawn_from_the_log_of_the_model_that_was_planned_for_it(tmp_path):
    # Digits are never flipped, so `crop` trains the model that `standard` does.
    section = {
        "models": ["digits5"],
        "tasks": ["digits10"],
        "recipes": ["plain", "crop", "standard"],
    }
    config = resolve({"studies": ["robustness"], "robustness": section, "cache_dir": str(tmp_path)})
    jobs = [job.place for job in Plan(config, ROOT / "scripts").book.of("train")]
    rows = robustness_rows().replace("cifar5", "digits5").query("recipe in @section['recipes']")
    study = study_of(tmp_path, rows)
    study.run["studies"]["robustness"]["jobs"] = jobs
    # The last is that of another study's data set.
    logs = dict.fromkeys(["digits5", "digits5-plain", "digits5-crop"], pd.DataFrame())
    assert {curve.name: curve.log for curve in curves_of(study, logs)} == {
        "plain": "digits5-plain",
        "crop": "digits5",
        "standard": "digits5",
    }
