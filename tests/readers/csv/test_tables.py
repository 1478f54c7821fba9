"""A table gives the clean file's values however it was saved, or a message that says why not."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table_files import (
    AMBIGUOUS,
    CLASSES,
    CLEAN,
    IDS,
    NAMED,
    ORDER,
    PLAIN,
    REFUSED,
    SAME,
    TEXTS,
    WITH_IDS,
    WORDS,
    A,
    B,
    outcome,
)

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.readers.opening import open_input


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize("form", SAME)
def test_features_are_exactly_those_that_were_saved(form, saved):
    np.testing.assert_array_equal(open_input(saved(SAME[form]), "a", "features").values, A)


@pytest.mark.parametrize("message", REFUSED)
def test_a_fault_is_named_with_its_line(message, saved):
    with pytest.raises(InputError, match=message):
        open_input(saved(REFUSED[message]), "a", "features")


@pytest.mark.parametrize(("text", "choice", "expected"), AMBIGUOUS, ids=range(len(AMBIGUOUS)))
def test_an_ambiguous_table_is_refused_with_the_choice_that_resolves_it(
    text, choice, expected, saved
):
    path = saved(text)
    with pytest.raises(InputError, match=f"t.csv:{choice}'"):
        open_input(path, "a", "features")
    np.testing.assert_array_equal(open_input(f"{path}:{choice}", "a", "features").values, expected)


def test_a_class_named_none_stays_a_class_with_a_warning(saved):
    with pytest.warns(ReliabilityWarning, match="'None' in .* without a label"):
        assert "None" in open_input(saved(TEXTS["a class named None"]), "y", "labels").values


@pytest.mark.parametrize("form", [form for form in TEXTS if form != "a class named None"])
def test_a_table_has_the_outcome_that_it_had_in_ef657bc(form, saved):
    path = saved(TEXTS[form])
    found = [outcome(path, role) for role in ("features", "labels", "factors")]
    released = json.loads(Path(__file__).with_name("outcomes.json").read_bytes())
    assert found == released[form].split()


@pytest.mark.parametrize("sep", ",;|\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("within", [", ", ";", "|"])
def test_a_separator_within_the_labels_is_part_of_them(sep, quoting, within, saved):
    labels = [f"{word}{within}tame" for word in WORDS]
    path = saved(pd.Series(labels, IDS, name="label").to_csv(sep=sep, quoting=quoting))
    assert open_input(path, "y", "labels").values.tolist() == labels


@pytest.mark.parametrize("sep", ";|")
@pytest.mark.parametrize(
    ("top", "row", "unclear"),
    [
        ("photo;species\n", "{};{}", False),
        ("Results, run 3\nid;label;\n", "{};{};", False),
        ("id;label;size, mm\n", "{};{};1,5", False),
        ("Results, run 3\n", '"{}";"{}"', False),
        ("id;kind, mood\n", "{};{}", True),
        ("Results, run 3\n", "{};{}", True),
        ("", "{};{}", True),
    ],
)
def test_commas_in_cells_are_read_as_in_ef657bc(sep, top, row, unclear, saved):
    labels = [f"{word}, tame" for word in WORDS]
    text = top + "\n".join(map(row.format, IDS, labels))
    path = saved(text.replace(";", sep))
    if unclear:
        with pytest.raises(InputError, match="or by a comma"):
            open_input(path, "y", "labels")
        path = f"{path}:sep={'semicolon' if sep == ';' else 'bar'}"
    found = open_input(path, "y", "labels")
    assert (found.values.tolist(), found.ids.tolist()) == (labels, IDS)


@pytest.mark.parametrize(("top", "taken"), [("", "semicolon"), ("photo,species\n", "comma")])
def test_an_uncertain_separator_is_named_and_can_be_chosen(top, taken, saved):
    labels = [f"{word};tame" for word in WORDS]
    path = saved(top + "\n".join(map("{},{}".format, IDS, labels)))
    with pytest.raises(InputError, match=f"parted by a {taken}, .*sep="):
        open_input(path, "y", "labels")
    assert open_input(f"{path}:sep=comma", "y", "labels").values.tolist() == labels


def test_ids_with_bars_do_not_part_a_table_of_commas(saved):
    path = saved(NAMED.set_axis([f"a|b|{name}" for name in IDS]).to_csv(index_label="id"))
    np.testing.assert_array_equal(open_input(path, "a", "features").values, A)


def test_decimal_commas_and_commas_in_a_header_get_no_warning(saved):
    table = pd.DataFrame(A, columns=["length, mm", "width, mm", "mass, g"])
    path = saved("Results, run 3\n" + table.to_csv(sep=";", decimal=",", index=False))
    np.testing.assert_array_equal(open_input(path, "a", "features").values, A)


def test_features_labels_and_factors_can_share_one_table(saved):
    path = saved(WITH_IDS.assign(animal=WORDS, size=B[:, 0], notes=None).to_csv())
    np.testing.assert_array_equal(open_input(f"{path}:f*", "a", "features").values, A)
    labels, factors = (
        open_input(f"{path}:animal", "y", "labels"),
        open_input(f"{path}:size,animal", "z", "factors"),
    )
    assert (labels.values.tolist(), labels.ids.tolist()) == (WORDS.tolist(), IDS)
    assert (factors.columns, factors.coded) == (("size", "animal"), ("animal",))
    np.testing.assert_array_equal(factors.values, np.c_[B[:, 0], CLASSES])
    with pytest.raises(InputError, match="columns that may be the labels"):
        open_input(path, "y", "labels")


@pytest.mark.parametrize("values", [CLASSES, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("name", ["label", "class_id", "species", None])
@pytest.mark.parametrize("index", [None, range(300), IDS, 5 * ORDER], ids=range(4))
def test_labels_are_read_with_or_without_a_header_and_ids(values, name, index, saved):
    text = pd.Series(values, index, name=name).to_csv(index=index is not None, header=bool(name))
    for count in (None, 300):
        labels = open_input(saved(text), "y", "labels", count)
        assert labels.values.tolist() == values.tolist()
        expected = None if index is None or isinstance(index, range) else list(index)
        assert (None if labels.ids is None else labels.ids.tolist()) == expected


def test_the_number_of_samples_tells_pandas_header_from_the_label_zero(saved):
    path = saved(pd.Series(CLASSES).to_csv(index=False))
    with pytest.warns(ReliabilityWarning, match="taken for a header"):
        assert open_input(path, "y", "labels", 300).values.tolist() == CLASSES.tolist()
    assert open_input(path, "y", "labels", 301).values.tolist() == [0, *CLASSES]
    for series in (pd.Series(WORDS), pd.Series(CLASSES, IDS)):
        text = series.to_csv(index=series.dtype == int)
        assert open_input(saved(text), "y", "labels").values.tolist() == series.tolist()


@pytest.mark.parametrize("top", ["Animals\n\n", "# by a script\n# today\n", "sep=,\n"])
def test_a_title_above_one_column_of_labels_is_no_label(top, saved):
    text = top + "\n".join(["species", *WORDS])
    assert open_input(saved(text), "y", "labels").values.tolist() == WORDS.tolist()


def test_a_rare_spelling_of_a_label_gets_a_warning(saved):
    with pytest.warns(ReliabilityWarning, match="'Cat' in 1 row"):
        open_input(saved("\n".join(["label", *WORDS, "Cat"])), "y", "labels")
    with pytest.warns(ReliabilityWarning, match="'cat.' in 1 row"):
        open_input(saved("\n".join(["animal", *WORDS, "cat."])), "z", "factors")


def test_features_labels_and_factors_are_aligned_by_id(saved):
    a = saved(WITH_IDS.to_csv(), "a.csv")
    b = saved(pd.DataFrame(B, IDS).iloc[ORDER].to_csv(sep="\t"), "b.tsv")
    y = saved(pd.DataFrame({"label": WORDS, "id": IDS}).iloc[::-1].to_csv(index=False), "y.csv")
    found, expected = (repdiff.transfer(rows, rows) for rows in ((a, b, y), (A, B, WORDS)))
    assert found.disagree.tolist() == expected.disagree.tolist()
    assert found.accuracy_b == expected.accuracy_b
    keywords = {"probe": "least_squares", "split": (0.6, 0.2, 0.2)}
    pd.testing.assert_frame_equal(
        repdiff.capacity_curve(a, b, **keywords), repdiff.capacity_curve(A, B, **keywords)
    )


@pytest.mark.parametrize("first", [0, 1])
def test_a_shuffled_index_is_aligned_with_one_that_counts_only_if_asked(first, saved):
    a = saved(PLAIN.set_axis(range(first, first + 300)).to_csv(), "a.csv")
    b = saved(pd.DataFrame(B[ORDER], ORDER + first).to_csv(), "b.csv")
    with pytest.raises(InputError, match=":id=index"):
        repdiff.compare(a, b)
    assert repdiff.compare(f"{a}:id=index", b) == pytest.approx(repdiff.compare(A, B))
    with pytest.raises(InputError, match="by number or by position"):
        repdiff.compare(A, b)
    assert repdiff.compare(a, f"{b}:id=none") == pytest.approx(repdiff.compare(A, B[ORDER]))


def test_test_columns_in_another_order_are_refused(saved):
    train, test = saved(CLEAN, "a.csv"), saved(NAMED[["f1", "f0", "f2"]].to_csv(), "b.csv")
    with pytest.raises(InputError, match="different orders"):
        repdiff.transfer((train, B, CLASSES), (test, B, CLASSES))


@pytest.mark.parametrize("style", [None, "%.18e", "%.10f", "%.6f", "%.4f", "%.6g", "%.3e"])
def test_the_rounding_of_text_is_not_counted_as_rank(style, saved):
    flat = (A @ np.random.default_rng(1).normal(size=(3, 12))).astype(np.float32)
    path = saved(pd.DataFrame(flat).to_csv(index=False, float_format=style))
    assert repdiff.spectrum(path, B).rank_a == 3


def test_a_weak_direction_is_kept_where_the_digits_show_it_and_gets_a_warning_where_not(saved):
    weak = pd.DataFrame(np.c_[A[:, :2], A[:, 0] + 1e-9 * A[:, 2]])
    assert repdiff.spectrum(saved(weak.to_csv()), B).rank_a == 3
    coarse = pd.DataFrame(np.c_[A[:, :2], A[:, 0] + A[:, 1]]).to_csv(float_format="%.1f")
    with pytest.warns(ReliabilityWarning, match="printed digits. Set rank_tol"):
        assert repdiff.spectrum(saved(coarse), B).rank_a == 3


def test_a_long_row_behind_stray_quotes_is_refused(saved):
    with pytest.raises(InputError, match="Check its quotes"):
        open_input(saved(CLEAN + '1",2",3,4\n'), "a", "features")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_text_of_another_encoding_is_refused(encoding, tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding)
    with pytest.raises(InputError, match="not UTF-8"):
        open_input(tmp_path / "a.csv", "a", "features")
