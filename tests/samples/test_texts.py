import json

import numpy as np
import pandas as pd
import pytest

from repdiff.errors import InputError
from repdiff.samples.opening import holds_batches, open_dataset
from repdiff.samples.texts import Chat, TextPair, Turn

PAIRS = [(f"question {i}", f"answer, number {i}") for i in range(10)]
FRAME = pd.DataFrame(PAIRS, columns=["query", "document"])
CHATS = [
    [{"role": "user", "content": first}, {"role": "assistant", "content": f" {second}\n"}]
    for first, second in PAIRS
]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": pd.DataFrame.to_parquet,
}


def inputs_of(given, **more):
    assert not holds_batches(given)
    data = open_dataset(given, **more)
    return data.inputs(range(data.count))


@pytest.mark.parametrize("given", [PAIRS, list(map(list, PAIRS)), np.array(PAIRS), FRAME])
def test_two_texts_for_each_sample_are_a_pair(given):
    assert inputs_of(given) == [TextPair(*pair) for pair in PAIRS]


@pytest.mark.parametrize("suffix", WRITERS)
def test_two_columns_are_pairs_in_the_order_in_which_they_are_named(tmp_path, suffix):
    WRITERS[suffix](FRAME, path := tmp_path / f"t.{suffix}")
    assert inputs_of(f"{path}:document,query") == [TextPair(b, a) for a, b in PAIRS]
    assert open_dataset(f"{path}:query,document").ids.tolist() == list(range(10))


def test_lists_of_texts_of_other_lengths_stay_batches():
    assert holds_batches([["a", "b"], ["c", "d"], ["e"]])


def test_the_id_column_of_a_frame_is_no_half_of_a_pair():
    data = open_dataset(pd.DataFrame({"id": list("abcdefghij"), "text": FRAME["query"]}))
    assert (data.ids[1], data.inputs([1])) == ("b", ["question 1"])


@pytest.mark.parametrize("form", ["list", "series", "jsonl", "parquet"])
def test_messages_are_chats_with_their_space_kept(tmp_path, form):
    given = {"list": CHATS, "series": pd.Series(CHATS)}.get(form)
    if given is None:
        frame = pd.DataFrame({"messages": CHATS, "tags": [["a"], ["b", "c"]] * 5})
        WRITERS[form](frame, path := tmp_path / f"t.{form}")
        given = f"{path}:messages"
    turns = (Turn("user", "question 3"), Turn("assistant", " answer, number 3\n"))
    assert inputs_of(given)[3] == Chat(turns)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([[{"role": "assistant", "content": "", "tool_calls": [{}]}]], "tool_calls"),
        ([[{"role": "user", "content": [{"type": "image"}]}]], "only one text"),
        ([[{"from": "human", "value": "Hello"}]], "a role and a content"),
        ([[{"role": "Assistant", "content": "Hello"}]], "Write 'assistant'"),
        ([CHATS[0], "a text"], "Row 1 of data is a single text"),
        ([json.dumps(CHATS[0])], "printed as text"),
        ([("a", "b"), ("c", None)], "Row 1 of data is no pair"),
        ([("a", 0), ("c", 1)], "labels="),
        (FRAME.rename(columns={"document": "label"}), "Pick the texts"),
    ],
)
def test_what_a_sample_cannot_hold_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        inputs_of(given)


@pytest.mark.parametrize("header", ["", "word\n"])
def test_the_number_of_samples_tells_whether_a_column_of_words_has_a_header(tmp_path, header):
    words = ["the", "of", "NA", "cat", "7", "dog"]
    (path := tmp_path / "words.tsv").write_text(header + "\n".join(words) + "\n")
    assert inputs_of(path, count=6) == words
    assert inputs_of(f"{path}:{'word' if header else 'header=no'}") == words
    with pytest.raises(InputError, match="header=no"):
        inputs_of(path)


def test_waveforms_share_a_batch_only_with_those_of_their_length():
    waves = [np.full(length, 0.1 * at, "f4") for at, length in enumerate((5, 5, 5, 8, 3))]
    assert not holds_batches(waves)
    batches = list(open_dataset(waves).batches(2))
    assert [batch.rows.tolist() for batch in batches] == [[0, 1], [2], [3], [4]]
    for inputs, rows in batches:
        np.testing.assert_array_equal(inputs, [waves[row] for row in rows])
