import itertools
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import repdiff
from repdiff import InputError
from repdiff.readers.source import Source
from repdiff.samples.join import SampleIndex, look_up, match_order

FILES = ["cat/01.png", "cat/02.png", "dog/10.jpg"]


def table(ids):
    """With these ids, or with so many rows and no ids."""
    count, ids = (ids, None) if isinstance(ids, int) else (len(ids), pd.Index(ids))
    return Source("table", np.empty((count, 0)), 0, ids)


def samples(ids, **fields):
    return replace(SampleIndex.of(table(ids)), **fields)


@pytest.mark.parametrize(
    "ids",
    [
        ["dog/10.jpg", "cat/01.png", "cat/02.png", "cow/11.png"],
        ["dog\\10.jpg", "./cat/01.png", "cat\\02.png"],
        ["photos/dog/10.jpg", "photos/cat/01.png", "photos/cat/02.png"],
        ["10.jpg", "01.png", "02.png"],
        ["dog/10", "cat/01", "cat/02"],
        ["10", "01", "02"],
        [10.0, 1.0, 2.0],
        [2, 0, 1],
    ],
)
def test_files_are_found_by_path_name_stem_or_row_number(ids):
    assert look_up(samples(FILES), table(ids)).tolist() == [1, 2, 0]


def test_a_file_needs_only_the_rows_that_were_drawn():
    index, drawn = samples(10), np.array([3, 7])
    assert look_up(index, table([7, 3, 5]), drawn).tolist() == [1, 0]
    assert look_up(index, table(10), drawn).tolist() == [3, 7]


@pytest.mark.parametrize(
    ("other", "wanted", "message"),
    [
        (9, samples(10), "table has 9 rows and no ids"),
        ([1, 2, 3], samples(3), "has the id '3', and the samples of table are known by their rows"),
        (["0.png", "1.png"], samples(2), "has the id '0.png'"),
        ([0, 2], samples(3), "no row for 1 of the samples of table, such as '1'"),
        ([0, 1], samples([1, 2]), "such as '2'"),
        (["dog/01.png", "dog/02.png", "cat/10.jpg"], samples(FILES), "no row for 3"),
        (["1.png", "2.png"], samples(["a/1.png", "b/1.png"]), "no row for 2"),
        (["a", "b", "a"], samples(FILES), "repeats the sample id 'a'"),
        ([1.0, np.nan], samples(FILES), "Row 1 of table has no sample id"),
        (3, samples(FILES, ordered=False), "such as 'cat/01.png'"),
        ([0, 1, 2], samples(FILES, ordered=False), "does not name its rows"),
        ([0, 1], samples(["a/1.png", "b/0.png"]), "may be row numbers, or the numbers in names"),
    ],
)
def test_what_cannot_be_aligned_is_refused(other, wanted, message):
    with pytest.raises(InputError, match=re.escape(message)):
        look_up(wanted, table(other))


def test_numbers_in_a_table_of_labels_are_the_files_names():
    found = look_up(samples(["a/1.png", "b/0.png"]), table([0, 1]), named=True)
    assert found.tolist() == [1, 0]


@pytest.mark.parametrize("ids", [["dog\\10.jpg", "./cat/01.png", "cat/02.png"], [10, 1, 2]])
def test_two_inputs_of_a_function_are_matched_as_files_are(ids):
    a = pd.DataFrame([1.0, 2.0, 5.0], FILES)
    assert match_order(table(FILES), table(ids)).tolist() == [1, 2, 0]
    with warnings.catch_warnings(action="ignore"):
        assert repdiff.compare(a, pd.DataFrame([5.0, 1.0, 2.0], ids))["cka"] == pytest.approx(1)


@pytest.mark.parametrize("other", [[1, 0], pd.MultiIndex.from_tuples([("a", 1), ("b", 0)])])
def test_between_two_inputs_neither_row_numbers_nor_pairs_pass_for_names(other):
    for ours, theirs in itertools.permutations([["0.png", "1.png"], other]):
        with pytest.raises(InputError, match="is missing from"):
            match_order(table(ours), table(theirs))


def test_a_file_whose_name_is_not_utf_8_hides_no_other():
    ids = pd.Index(["a/\udce9.png", "a/b.png"], dtype=object)
    index = SampleIndex("folder", 2, ids)
    assert look_up(index, table(["c.png", "b.png"]), np.array([1])).tolist() == [1]
