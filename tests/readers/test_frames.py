"""A data frame means what the same table means in a CSV or Parquet file."""

import numpy as np
import pandas as pd
import pytest
from table_files import CLASSES, IDS, NAMED, ORDER, WORDS, A, B

import repdiff
from repdiff import InputError
from repdiff.readers.opening import open_input


@pytest.fixture
def forms(tmp_path):
    def save(frame, name):
        frame.to_csv(tmp_path / f"{name}.csv")
        frame.to_parquet(tmp_path / f"{name}.parquet")
        return frame, tmp_path / f"{name}.csv", tmp_path / f"{name}.parquet"

    return save


@pytest.mark.parametrize(
    ("column", "ids"),
    [("image_id", 5000 + 7 * ORDER), ("id", IDS), ("photo", IDS), ("index", ORDER)],
)
def test_a_column_of_ids_matches_rows_and_is_no_feature(column, ids, forms):
    a, b = (pd.DataFrame(x).add_prefix("f").assign(**{column: ids}) for x in (A, B))
    b = b.iloc[ORDER] if column != "index" else b.iloc[ORDER].reset_index(drop=True)
    for pair in zip(forms(a, "a"), forms(b, "b"), strict=True):
        assert repdiff.compare(*pair) == pytest.approx(repdiff.compare(A, B), rel=1e-12)


def test_labels_and_factors_come_with_their_ids(forms):
    for given in forms(pd.DataFrame({"size": B[:, 0], "label": WORDS, "file": IDS}), "y"):
        labels, factors = (open_input(given, "y", role) for role in ("labels", "factors"))
        assert (labels.values.tolist(), labels.ids.tolist()) == (WORDS.tolist(), IDS)
        assert (factors.coded, factors.ids.tolist()) == (("label",), IDS)
        np.testing.assert_array_equal(factors.values, np.c_[B[:, 0], CLASSES])


@pytest.mark.parametrize(("column", "values"), [("label", CLASSES), ("trial", 3 * ORDER)])
def test_a_column_that_stops_a_file_stops_a_frame_too(column, values, forms):
    frame, *files = forms(NAMED.assign(**{column: values}), "a")
    with pytest.raises(InputError, match=rf"drop\(columns='{column}'\).* to_numpy\(\)"):
        open_input(frame, "a", "features")
    for settled, expected in (
        (frame.drop(columns=column), A),
        (frame.to_numpy(), np.c_[A, values]),
    ):
        np.testing.assert_array_equal(open_input(settled, "a", "features").values, expected)
    for file in files:
        with pytest.raises(InputError, match=f"Column '{column}'"):
            open_input(file, "a", "features")


def test_a_series_is_data_whatever_its_name():
    for role in ("labels", "targets"):
        source = open_input(pd.Series(ORDER, IDS, name="id"), "y", role)
        assert (source.values.tolist(), source.ids.tolist()) == (ORDER.tolist(), IDS)


def test_categories_keep_their_order():
    sizes = pd.Categorical.from_codes(CLASSES, ["small", "medium", "large"])
    factors = open_input(pd.DataFrame({"size": sizes, "x": A[:, 0]}), "z", "factors")
    np.testing.assert_array_equal(factors.values[:, 0], CLASSES)


def test_a_frame_of_one_type_is_not_copied():
    assert np.shares_memory(open_input(NAMED, "a", "features").values, NAMED.to_numpy())


def test_a_missing_label_in_a_list_of_text_is_no_class():
    with pytest.raises(InputError, match="no label at row 1"):
        open_input(["cat", np.nan, "dog"], "y", "labels")


def test_a_list_of_tensors_is_read_whatever_their_type_and_gradient():
    torch = pytest.importorskip("torch")
    rows = torch.arange(6.0, requires_grad=True).reshape(3, 2).bfloat16()
    assert open_input(list(rows), "a", "features").values.tolist() == [[0, 1], [2, 3], [4, 5]]
