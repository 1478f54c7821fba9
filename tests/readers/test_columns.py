"""Columns of lists and of texts, in every format of table, and columns that are no features."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from table_files import BARE, CLASSES, IDS, NAMED, ORDER, WORDS, A

from repdiff import InputError, ReliabilityWarning
from repdiff.pipeline.jobs.samples import open_samples
from repdiff.readers.labels import open_labels
from repdiff.readers.opening import open_input
from repdiff.readers.texts import open_texts
from repdiff.rows import EPS32
from repdiff.samples.join import look_up, match_order


def to_json_lines(frame, path):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in frame.to_dict("records")))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "jsonl": to_json_lines,
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
}


@pytest.fixture
def saved(tmp_path):
    def save(frame, suffix):
        WRITERS[suffix](frame, tmp_path / f"t.{suffix}")
        return str(tmp_path / f"t.{suffix}")

    return save


def features(given):
    return open_input(given, "a", "features")


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_gives_features_and_labels_with_its_ids(suffix, saved):
    path = saved(NAMED.assign(id=IDS, label=WORDS), suffix)
    np.testing.assert_allclose(features(f"{path}:f*").values, A, rtol=1e-14)
    labels = open_input(path, "y", "labels")
    assert (labels.values.tolist(), labels.ids.tolist()) == (WORDS.tolist(), IDS)
    with pytest.raises(InputError, match="Column 'label'"):
        features(path)


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_one_column_of_lists_beside_text_is_the_features(suffix, saved):
    table = pd.DataFrame({"id": IDS, "kind": WORDS, "embedding": A.tolist()})
    for given in (table, saved(table, suffix)):
        np.testing.assert_array_equal(features(given).values, A)
        assert features(given).ids.tolist() == IDS
    np.testing.assert_array_equal(features(saved(table[["embedding"]], suffix)).values, A)
    with pytest.raises(InputError, match="has vectors in 'embedding', and other columns"):
        features(saved(table.assign(score=A[:, 0]), suffix))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_list_of_another_length_is_named(suffix, saved):
    lists = [*A.tolist()[:-1], [0.5, 1.5]]
    with pytest.raises(InputError, match=r"column 'v', holds 2 number\(s\), where the first .* 3"):
        features(saved(pd.DataFrame({"x": A[:, 0], "v": lists}), suffix))


WIDE = np.random.default_rng(1).normal(size=(30, 40)).round(4)
PRINTERS = {
    "NumPy": str,
    "NumPy's repr": lambda row: repr(row.astype(np.float32)),
    "NumPy's scalars": lambda row: str(list(row)),
    "torch": lambda row: str(torch.tensor(row)),
    "a batch of one": lambda row: str([row.tolist()]),
    "a tuple": lambda row: str(tuple(row.tolist())),
    "Postgres": lambda row: f"{{{','.join(map(str, row))}}}",
    "spaces": lambda row: " ".join(map(str, row)),
}


@pytest.mark.parametrize("form", PRINTERS)
def test_lists_are_read_however_they_were_printed(form, saved):
    table = pd.DataFrame({"id": IDS[:30], "v": list(map(PRINTERS[form], WIDE))})
    for given in (table, saved(table, "csv"), saved(table[["v"]], "tsv"), saved(table, "parquet")):
        np.testing.assert_array_equal(features(given).values, WIDE)
        assert features(given).noise is not None


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.5 ... 1.5]", "was shortened"),
        ("[0,5, 1,5]", "is no list"),
        ("[0.5,,1.5,2.5]", "is no list"),
        ("[0.5, 1.5, 2.5", "no list of numbers"),
        (None, "is no list"),
    ],
)
def test_a_spoilt_list_is_refused_with_its_line(cell, message, saved):
    table = pd.DataFrame({"id": IDS, "v": [*map(str, A.tolist()[1:]), cell]})
    with pytest.raises(InputError, match=f"line 301, column 'v', .*{message}"):
        features(saved(table, "csv"))


def test_a_list_may_be_longer_than_python_s_limit_for_a_cell(saved):
    values = np.random.default_rng(0).normal(size=(3, 8000))
    path = saved(pd.DataFrame({"v": values.tolist()}), "csv")
    np.testing.assert_array_equal(features(path).values, values)


def test_cells_may_hold_tensors_and_tokens(saved):
    tensors = pd.Series(list(torch.tensor(A, requires_grad=True)))
    np.testing.assert_array_equal(features(tensors).values, A)
    tokens = WIDE.reshape(30, 5, 8)
    for suffix in ("jsonl", "parquet"):
        path = saved(pd.DataFrame({"v": tokens.tolist()}), suffix)
        np.testing.assert_array_equal(features(path).values, tokens)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_lists_of_labels_are_several_labels(suffix, saved):
    path = saved(pd.DataFrame({"id": IDS[:3], "tags": [["a", "b"], ["b"], []]}), suffix)
    (labels,) = open_labels([(path, "y", 3)])
    assert (labels.values.tolist(), labels.columns) == ([[1, 1], [0, 1], [0, 0]], ("a", "b"))


def test_json_lines_may_be_bare_lists_or_nested_objects(tmp_path):
    path, rows = tmp_path / "a.jsonl", A.astype(np.float32).tolist()
    for form, key in (("{}", ""), ('{{"out": {{"v": {}}}, "n": 1}}', ":out.v")):
        path.write_text("\n\n".join(map(form.format, rows)))
        source = features(f"{path}{key}")
        assert (source.values.tolist(), source.eps) == (rows, EPS32)
    for text, message in (('{"v": 1}\n{"v": [', "line 2"), ('{"v": 1, "v": 2}', "'v' twice")):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            features(path)


def test_a_sheet_may_have_a_title_and_must_be_named_among_several(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        pd.DataFrame([["Layer 3"]]).to_excel(book, sheet_name="data", header=False, index=False)
        NAMED.to_excel(book, sheet_name="data", startrow=2, index=False)
        NAMED[:5].to_excel(book, sheet_name="draft", startcol=2, index=False)
        book.book.create_sheet("empty")
    np.testing.assert_allclose(features(f"{path}:sheet=data").values, A, rtol=1e-14)
    np.testing.assert_allclose(features(f"{path}:sheet=draft").values, A[:5], rtol=1e-14)
    for key, message in (("", r"2 sheets \(data, draft\)"), (":sheet=x", "no sheet 'x'")):
        with pytest.raises(InputError, match=message):
            features(f"{path}{key}")


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 0.5", "０．５"])
@pytest.mark.parametrize("rest", ["|3|7\n2|3|7\n1|4|7\n5|3|6\n", "\n0.5\n1.5\n2.5\n"])
def test_a_spoilt_number_does_not_make_the_first_row_a_header(cell, rest, tmp_path):
    (tmp_path / "a.csv").write_text(cell + rest, "utf-8")
    with pytest.raises(InputError, match="line 1"):
        features(tmp_path / "a.csv")


def test_an_arrow_table_s_ids_are_no_feature():
    source = features(pa.table(NAMED.assign(image_id=ORDER + 5000)))
    np.testing.assert_array_equal(source.values, A)
    np.testing.assert_array_equal(source.ids, ORDER + 5000)


COUNTS = np.random.default_rng(2).poisson(3, len(A))


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("animal", CLASSES, "holds only 3 whole numbers"),
        ("year", 1900 + 20 * COUNTS, "outweigh"),
    ],
)
def test_a_column_that_may_be_labels_stays_with_a_warning(name, values, reason, saved):
    table = NAMED.assign(**{name: values})
    for given in (table, path := saved(table, "csv")):
        with pytest.warns(ReliabilityWarning, match=f"Column '{name}' .*{reason}"):
            np.testing.assert_array_equal(features(given).values, table)
    np.testing.assert_array_equal(features(f"{path}:*").values, table)


@pytest.mark.parametrize("name", ["true_label", "Subject"])
def test_whole_numbers_that_are_named_like_labels_are_refused_until_kept(name, saved):
    table = NAMED.assign(**{name: COUNTS})
    for given in (table, path := saved(table, "csv")):
        with pytest.raises(InputError, match=f"Column '{name}' .*is named like labels"):
            features(given)
    np.testing.assert_array_equal(features(f"{path}:*").values, table)


def test_a_frame_s_categories_are_no_feature():
    with pytest.raises(InputError, match=r"'k' of a holds categories.*drop\(columns='k'\)"):
        features(NAMED.assign(k=pd.Categorical(COUNTS)))


def test_classes_without_a_header_get_a_warning_too(tmp_path):
    (tmp_path / "a.csv").write_text("".join(map("{},{}\n".format, BARE.split(), CLASSES)))
    with pytest.warns(ReliabilityWarning, match="a.csv:-3'"):
        features(tmp_path / "a.csv")


def test_counts_and_numbered_outputs_are_features():
    for table in (
        NAMED.assign(count=COUNTS),
        pd.DataFrame(np.eye(3)[CLASSES]).add_prefix("class_"),
    ):
        np.testing.assert_array_equal(features(table).values, table)


TEXTS = [
    f"Item {i}: {text}"
    for i, text in enumerate(
        8 * ['a, b; "c" | d', "e; f,\n\n```\ng\th", "très; 1,5", '5" of it; ,']
    )
]


@pytest.mark.parametrize("suffix", WRITERS)
def test_texts_come_from_a_column_as_they_were_written(suffix, saved):
    texts = [*TEXTS, "NA", "None", "42", "42"]
    table = pd.DataFrame({"review": texts, "id": IDS[:36]})
    source = open_texts(f"{saved(table, suffix)}:review")
    assert (source.values.tolist(), source.ids.tolist()) == (texts, IDS[:36])
    source = open_texts(f"{saved(table[['review']], suffix)}:review")
    assert (source.values.tolist(), source.ids) == (texts, None)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_table_without_ids_gives_both_texts_and_their_labels(suffix, saved):
    texts = [text.replace("```", "") for text in TEXTS]
    path = saved(pd.DataFrame({"text": texts, "verdict": WORDS[:32]}), suffix)
    given = {"kind": "text", "key": "compare.text", "given": {"file": "f", "member": "text"}}
    given |= {"rows": {"test": 32}, "first": True}
    samples = open_samples(given, None, {"f": path})
    assert next(samples.batches(32)).inputs == texts
    labels = open_input(f"{path}:verdict", "y", "labels", 32)
    rows = look_up(samples.index, labels, named=True)
    assert labels.values[rows].tolist() == WORDS[:32].tolist()


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        ("id,text\na,good\nb,\n", "text", r"row 1 \(from 0\), has no text"),
        ('id,text\na,good\nb,"Very" bad\n', "text", "line 3.*quotes"),
        ("id,text\na,good\nb,fine\nc,bad, very\n", "text", "line 4, has 3 cell"),
        ("id,text\na,good\nb,bad\n", "*", "Name the one column"),
    ],
)
def test_faulty_texts_are_refused(text, key, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_texts(f"{tmp_path / 't.csv'}:{key}")


def test_a_csv_file_without_a_column_is_not_read_by_lines(tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n\na,good\n")
    with pytest.raises(InputError, match=r"t\.csv:text'"):
        open_texts(str(tmp_path / "t.csv"))


def test_matching_one_index_leaves_nothing_behind_for_the_next():
    reference = features(NAMED.set_axis(IDS))
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(len(IDS))
        source = features(NAMED.set_axis(np.array(IDS)[order]))
        np.testing.assert_array_equal(match_order(reference, source), np.argsort(order))
