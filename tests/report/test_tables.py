import io

import pandas as pd
import pytest
from made_up_results import measured

from repdiff.report.formats import as_csv, as_markdown, format_table
from repdiff.report.latex import as_latex, latex_text
from repdiff.report.names import slugs
from repdiff.report.settings import Style
from repdiff.report.tables import tables_of

ODD = "a_b & 50% | <b>"


def sanity_table(name):
    rows = [
        (name, "c", i, j, task, measure, value)
        for i, j, td in ((0, 1, 0.1), (0, 2, 0.2), (1, 2, 0.3))
        for task, measure, value in (
            ("t", "td_cls", td),
            ("t", "accuracy_a", 0.5),
            ("", "cka", 0.9),
        )
    ]
    columns = ["a", "b", "seed_a", "seed_b", "task", "measure", "value"]
    return tables_of(measured("sanity", pd.DataFrame(rows, columns=columns)))["sanity"]


def test_a_table_has_means_errors_and_similarities_as_distances():
    table = sanity_table(ODD)
    (row,) = pd.read_csv(io.StringIO(as_csv(table, "small, unofficial"))).to_dict("records")
    assert (row["a"], row["scale"]) == (ODD, "small, unofficial")
    assert (row["td_cls"], row["d_cka"], row["accuracy_a"]) == pytest.approx((0.2, 0.1, 0.5))
    assert row["td_cls_se"] == pytest.approx((2 * 0.02 / 3) ** 0.5)
    markdown = as_markdown(format_table(table, Style()), "")
    assert "| 0.200 ± 0.115 | 0.100 | 0.500      |" in markdown
    assert "Task: t." in markdown


def test_names_and_notes_stay_text():
    table = format_table(sanity_table(ODD), Style(names={"td_cls": "$TD$"}))
    assert r"a_b \& 50% \| \<b\>" in as_markdown(table, "")
    latex = as_latex(table, r"\input{x}", "sanity")
    assert r"a\_b \& 50\% \textbar{} \textless{}b\textgreater{} & c & 0.200 " in latex
    assert r"\textbackslash{}input\{x\}" in latex
    assert r"\ensuremath{\$}TD\ensuremath{\$}" in latex
    assert latex_text("[a]--é") == r"{[}a{]}-{}-\'{e}"


def test_a_name_is_no_formula_to_a_spreadsheet():
    assert "\n'=1+1,c,t,0.2" in as_csv(sanity_table("=1+1"), "")


def test_names_that_look_alike_get_different_keys():
    found = slugs(["a b", "a/b", "A-B", "plain_1", "模型"])
    assert len({slug.lower() for slug in found.values()}) == 5
    assert found["plain_1"] == "plain_1"
    assert all(slug.isascii() and slug and "/" not in slug for slug in found.values())
