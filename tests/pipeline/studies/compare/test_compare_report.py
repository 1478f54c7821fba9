import json

import numpy as np
import pandas as pd
import pytest
from made_up_results import (
    AMPERSAND,
    PUBLISHED,
    TAG,
    compare_rows,
    measured,
    read_results,
    write_results,
)
from scipy import stats
from scipy.spatial.distance import pdist

from repdiff.pipeline.studies.compare.figures import drawings
from repdiff.report.formats import as_csv, format_table
from repdiff.report.latex import as_latex
from repdiff.report.manifest import PREVIEWS
from repdiff.report.page import write_report
from repdiff.report.settings import Style
from repdiff.report.style import Theme
from repdiff.report.summaries import jackknife
from repdiff.report.tables import tables_of, write_tables


def study_of(rows, **show):
    return measured("compare", rows, **show)


def headline(rows):
    return tables_of(study_of(rows))["compare"].frame.set_index(["a", "b"])


def test_the_headline_is_at_each_models_own_last_layer():
    row = headline(compare_rows()).loc[AMPERSAND, TAG]
    assert (row["layer_a"], row["layer_b"]) == ("pool", "$x$")
    assert (row["td_cls"], row["cka"], row["td_floor_a"]) == pytest.approx((0.21, 0.79, 0.05))


def test_each_models_seeds_add_their_own_variance():
    table = headline(compare_rows())
    first, second = stats.sem(0.01 * np.arange(3)), stats.sem(0.02 * np.arange(4))
    assert table.loc[(AMPERSAND, "_NA"), "td_cls_se"] == pytest.approx(np.hypot(first, second))
    assert table.loc[(AMPERSAND, TAG), "td_cls_se"] == pytest.approx(first)
    assert np.isnan(table.loc[(AMPERSAND, TAG), "accuracy_b_se"])


def test_two_seeds_give_no_error_to_what_depends_on_them():
    row = headline(compare_rows({"x": (["l"], 2), "y": (["l"], 5)})).loc["x", "y"]
    assert np.isnan([row["td_cls_se"], row["accuracy_a_se"]]).all()
    assert row["accuracy_b_se"] == pytest.approx(stats.sem(0.01 * np.arange(5)))


def test_models_trained_from_shared_seeds_get_the_error_of_the_other_studies():
    rows = compare_rows({"x": (["l"], 3), "y": (["l"], 3)}).query("seed_a != seed_b")
    expected = jackknife(rows.query("a != b and measure == 'td_cls'"))["se"]
    assert headline(rows).loc[("x", "y"), "td_cls_se"] == pytest.approx(expected)


def test_both_sides_of_one_model_have_the_accuracy_of_all_its_seeds():
    row = headline(compare_rows()).loc["_NA", "_NA"]
    assert (row["accuracy_a"], row["accuracy_b"]) == pytest.approx((0.815, 0.815))


def test_own_outputs_and_each_layers_head_have_their_tables():
    tables = tables_of(study_of(compare_rows()))
    (own,) = tables["compare-outputs"].frame.to_dict("records")
    assert (own["own_disagreement"], own["own_accuracy_b"]) == pytest.approx((0.25, 0.7))
    heads = tables["compare-heads"].frame.query("model == @AMPERSAND")
    assert list(heads["layer"]) == ["stem", "10", "2", "pool"]
    assert list(heads["accuracy"]) == pytest.approx([0.21, 0.41, 0.61, 0.81])


def test_a_study_without_tasks_has_its_tables_and_figures():
    study = study_of(compare_rows().query("task == ''"))
    assert list(tables_of(study)) == ["compare", "compare-layers"]
    assert [d.ending for d in drawings(study, Theme(Style()))] == [
        "",
        "-map",
        "-drift",
        "-layers-cka",
    ]


def test_heat_maps_keep_the_order_of_layers_or_take_the_styles():
    def first_map(**show):
        study = study_of(compare_rows(), models=[AMPERSAND, TAG], measures=["td_cls"], **show)
        *_, drawing = drawings(study, Theme(Style()))
        ax = next(ax for ax in drawing.figure.axes if ax.get_xlabel() == TAG)
        labels = sorted(ax.get_yticklabels(), key=lambda label: label.get_position()[1])
        return [label.get_text() for label in labels], ax.collections[0].get_array()

    layers, values = first_map()
    assert layers == ["stem", "10", "2", "pool"]
    depths = np.arange(1, 5)[:, None] / 4, np.arange(1, 4) / 3
    assert np.allclose(values, 0.21 + abs(depths[0] - depths[1]) / 2)
    layers, chosen = first_map(layers=["2", "stem"])
    assert layers == ["2", "stem"]
    assert np.allclose(chosen, values[[2, 0]])


def test_the_excess_is_printed_in_the_floors_place_and_the_floors_stay_in_the_csv_file():
    def columns(rows, **show):
        table = tables_of(study_of(rows, **show))["compare"]
        assert "td_floor_a" in as_csv(table, "")
        return {heading.text for heading in format_table(table, Style()).header}

    earlier = compare_rows()
    rows = pd.concat([earlier, earlier.query("measure == 'td_cls'").assign(measure="td_excess")])
    rows = rows.reset_index(drop=True)
    assert columns(rows) ^ columns(earlier) == {"TD_excess", "TD floor A", "TD floor B"}
    assert "TD floor A" in columns(rows, measures=["td_excess", "td_floor"])


def test_only_a_single_pair_of_checkpoints_prints_a_p_value():
    for seeds in (1, 3):
        rows = compare_rows({AMPERSAND: (["l"], seeds), TAG: (["l"], 1)})
        rows = rows.replace("own_disagreement", "own_mcnemar_p")
        outputs = tables_of(study_of(rows))["compare-outputs"]
        assert ("own_mcnemar_p" in outputs.measures) == (seeds == 1)


def drawn(rows, ending):
    return next(d for d in drawings(study_of(rows), Theme(Style())) if d.ending == ending)


def test_drift_follows_the_layers_of_equal_depth():
    rows = compare_rows({"x": (list("pqr"), 1), "y": (list("abcde"), 1)})
    (ax,) = drawn(rows, "-drift").figure.axes
    td, cka = (bars.lines[0].get_ydata().astype(float) for bars in ax.containers)
    assert td == pytest.approx(0.2 + abs(np.array([1, 2, 3]) / 3 - np.array([1, 3, 5]) / 5) / 2)
    assert cka == pytest.approx(1 - td)


@pytest.mark.parametrize("measure", ["td_cls", "cka"])
def test_the_map_keeps_distances_that_fit_a_plane(measure):
    rows = compare_rows({"x": (["l"], 2), "y": (["l"], 2)}).query("measure == @measure")
    places = np.array([[0, 0], [0.1, 0], [0, 0.3], [0.4, 0.3]])
    a, b = (places[2 * rows[side].eq("y") + rows[f"seed_{side}"]] for side in "ab")
    distances = np.linalg.norm(a - b, axis=1)
    drawing = drawn(rows.assign(value=1 - distances if measure == "cka" else distances), "-map")
    found = np.concatenate([line.get_xydata() for line in drawing.figure.axes[0].lines])
    assert pdist(found) == pytest.approx(pdist(places))
    assert "holds 100 %" in drawing.caption


def test_checkpoints_that_never_met_are_no_further_apart_than_those_that_did():
    rows = compare_rows({"x": (["l"], 2), "y": (["l"], 2)}).query("seed_a != seed_b")
    lines = drawn(rows.assign(value=0.2), "-map").figure.axes[0].lines
    assert pdist(np.concatenate([line.get_xydata() for line in lines])).max() < 0.2 + 1e-9


def test_many_layers_print_a_diagonal_and_fill_several_floats():
    layers = [f"block{number}" for number in range(60)]
    table = tables_of(study_of(compare_rows({"x": (layers, 1), "y": (layers[:3], 1)})))
    assert len(table["compare-layers"].frame) == 180
    text = format_table(table["compare-layers"], Style())
    assert [row[3] for row in text.rows][::29] == ["block0", "block1", "block2"]
    assert as_latex(text, "", "layers").count(r"\begin{table*}") == 2


def test_what_was_taken_is_listed_once_for_all_seeds_in_every_format(tmp_path):
    taken = {"tensor": "<i>out</i> & co", "shape": "7 × 16", "layout": "tokens × features"}
    taken |= {"pooling": "mean", "mask": "attention_mask", "precision": "float32"}
    run = json.loads((PUBLISHED / "measurements/run.json").read_bytes())
    record = next(iter(run["provenance"].values()))
    for model, seed, precision in ((TAG, 0, "float32"), (TAG, 1, "float32"), (TAG, 2, "bfloat16")):
        facts = {"model": model, "widths": {"pool": 16}}
        facts["taken"] = {"pool": taken | {"precision": precision}}
        run["provenance"][f"layers/x-seed{seed}-0"] = record | {"facts": facts}
    results = write_results(tmp_path, run={"provenance": run["provenance"]}, compare=compare_rows())
    studies, tables = read_results(results), results / "tables"
    write_tables(studies, Style(), results)
    rows = pd.read_csv(tables / "compare-taken.csv").drop(columns="scale").to_dict("records")
    first = {"model": TAG, "layer": "pool", **taken, "features": 16}
    assert rows == [first, first | {"precision": "bfloat16"}]
    assert r"| \<i\>out\</i\> \& co | 7 × 16 |" in (tables / "compare-taken.md").read_text()
    assert r"\textgreater{} \& co & 7 \ensuremath" in (tables / "compare-taken.tex").read_text()
    (results / PREVIEWS).mkdir()
    (results / PREVIEWS / "index.json").write_text("[]")
    write_report(studies, Style(), results / "measurements", results, results)
    assert "<td>&lt;i&gt;out&lt;/i&gt; &amp; co</td>" in (results / "report.html").read_text()
    assert "compare-taken" not in tables_of(
        read_results(results, show={"compare": {"models": [AMPERSAND, "_NA"]}})[0]
    )
