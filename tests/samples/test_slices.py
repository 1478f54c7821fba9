import numpy as np
import pandas as pd
import pytest

from repdiff.errors import InputError
from repdiff.readers.labels import open_groups, open_labels
from repdiff.samples.metadata import open_metadata
from repdiff.samples.opening import open_dataset

COUNT = 120
DAYS = pd.date_range("2024-01-01", periods=COUNT)
QUARTERS_OF_DAYS = {
    f"2024-{first} to 2024-{last}": 30
    for first, last in [
        ("01-01", "01-30"),
        ("01-31", "02-29"),
        ("03-01", "03-30"),
        ("03-31", "04-29"),
    ]
}


def sizes(given):
    data = open_metadata(None, given, COUNT).attach_to(open_dataset(np.zeros((COUNT, 1))))
    return {str(value): size for value, size in data.slices["x"].value_counts().items()}


@pytest.fixture(params=["dictionary", "frame", "csv", "parquet"])
def given_as(request, tmp_path):
    def give(values):
        frame, path = pd.DataFrame({"x": values, "site": "a"}), tmp_path / f"t.{request.param}"
        if request.param in ("dictionary", "frame"):
            return frame if request.param == "frame" else {"x": values}
        (frame.to_csv if request.param == "csv" else frame.to_parquet)(path, index=False)
        return f"{path}:x"

    return give


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01", "1", "001"] * 40, {"001": 40, "01": 40, "1": 40}),
        (["3.1", "3.10", None] * 40, {"3.1": 40, "3.10": 40, "(none)": 40}),
        (["NA", "EU", None] * 40, {"EU": 40, "NA": 40, "(none)": 40}),
        (["(none)", "a", None] * 40, {"(none)": 40, "a": 40, "(missing)": 40}),
        (pd.array([True, False, None] * 40, "boolean"), {"False": 40, "True": 40, "(none)": 40}),
        (pd.array([2, 10, None] * 40, "Int64"), {"2": 40, "10": 40, "(none)": 40}),
        ([0.5, np.inf, np.nan] * 40, {"0.5": 40, "inf": 40, "(none)": 40}),
        ([np.nan] * COUNT, {"(none)": COUNT}),
        (DAYS[:2].repeat(60), {"2024-01-01": 60, "2024-01-02": 60}),
        (DAYS, QUARTERS_OF_DAYS),
    ],
)
def test_values_that_differ_are_different_slices(given_as, values, expected):
    assert list(sizes(given_as(values)).items()) == list(expected.items())


def test_a_common_value_and_infinity_stand_apart_from_the_quarters(given_as):
    found = sizes(given_as(np.r_[np.zeros(77), np.linspace(1, 2, 40), np.inf, -np.inf, np.nan]))
    assert list(found.values()) == [1, 77, 10, 10, 10, 10, 1, 1]
    assert [name for name in found if "," not in name] == ["-inf", "0", "inf", "(none)"]


def test_a_word_among_measurements_is_refused_with_its_line(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "x\n" + "".join(f"{i}.5\n" for i in range(119)) + "#REF!"
    )
    with pytest.raises(InputError, match="line 121"):
        sizes(path)


def test_categories_are_never_cut_into_quarters():
    assert len(sizes(pd.DataFrame({"x": pd.Categorical(np.arange(COUNT) // 4)}))) == 30


def test_a_list_for_each_sample_is_no_slice():
    with pytest.raises(InputError, match="one value for each sample"):
        sizes(pd.DataFrame({"x": [["a"], ["a", "b"]] * 60}))


def test_labels_and_groups_that_differ_only_in_leading_zeros_stay_apart(tmp_path):
    (path := tmp_path / "t.csv").write_text("label,padded\n01,01\n1,02\n-1,02\n001,10\n")
    assert open_groups(f"{path}:label", "g", 4).values.tolist() == ["01", "1", "-1", "001"]
    assert open_labels([(f"{path}:padded", "y", 4)])[0].values.tolist() == [1, 2, 2, 10]
