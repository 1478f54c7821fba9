"""What saving a comparison overwrites, and what it gives away of the inputs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from experiments import caller

import repdiff
from repdiff import InputError
from repdiff.errors import rough_percent

RNG = np.random.default_rng(0)
OLD = 2 * RNG.normal(size=(60, 3))
NEW = OLD + RNG.normal(size=OLD.shape)
SAVED = ("diff", "old.npy", "new.npy", "--kind", "classifier")
FILES = ("diff.html", "diff.json", "samples.csv")
TEXTS = [f"confidential note {row}" for row in range(60)]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("old.npy", OLD)
    np.save("new.npy", NEW)
    return caller(capsys)


@pytest.fixture(scope="module")
def found():
    return repdiff.diff(OLD, NEW, labels=OLD.argmax(1), kind="classifier")


def content(folder):
    return {name: Path(folder, name).read_text() for name in FILES if Path(folder, name).exists()}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_stays_and_nothing_is_written_beside_it(found, tmp_path, name, after_a_run):
    if after_a_run:
        found.save(tmp_path)
    (tmp_path / name).write_text('{"mine": {"value": 1}}')
    before = content(tmp_path)
    with pytest.raises(InputError, match=f"{name} exists, and repdiff did not write it"):
        found.save(tmp_path)
    assert content(tmp_path) == before


def test_a_corrected_label_in_the_samples_is_not_lost(found, tmp_path):
    found.save(tmp_path)
    found.samples.assign(label=0).to_csv(tmp_path / "samples.csv", index=False)
    with pytest.raises(InputError, match="changed since"):
        found.save(tmp_path)


def test_a_link_is_not_replaced_even_if_it_leads_nowhere(found, tmp_path):
    (tmp_path / "diff.json").symlink_to("elsewhere.json")
    with pytest.raises(InputError, match="is a link"):
        found.save(tmp_path)


@pytest.mark.parametrize("labels", ["out/samples.csv:label", "link.csv:label"])
def test_its_own_samples_are_kept_once_they_are_the_labels(found, command, labels):
    for name, scores in {"old.csv": OLD, "new.csv": NEW}.items():
        pd.DataFrame(scores, pd.RangeIndex(60, name="id"), [*"abc"]).to_csv(name)
    found.save("out")
    Path("link.csv").symlink_to("out/samples.csv")
    before = content("out")
    said = command("diff", "old.csv", "new.csv", *SAVED[3:], "--labels", labels, "--out", "out")
    assert (said.code, said.out, "is one of the inputs" in said.err) == (2, "", True)
    again = repdiff.diff("old.csv", "new.csv", labels=labels, kind="classifier")
    with pytest.raises(InputError, match="is one of the inputs"):
        again.save("out")
    assert content("out") == before


@pytest.mark.parametrize("earlier", ["whole", "without a checksum", "without its page"])
def test_an_earlier_comparison_is_replaced(found, command, earlier):
    found.save("out")
    page = Path("out/diff.html")
    if earlier == "without a checksum":
        page.write_text(re.sub('<meta name="samples.*', "", page.read_text()))
    elif earlier == "without its page":
        page.unlink()
    assert command(*SAVED, "--out", "out").code == 0
    assert "label" not in pd.read_csv("out/samples.csv")


@pytest.mark.parametrize("kind", ["classifier", "embedding"])
@pytest.mark.parametrize("texts_are", ["data", "ids"])
def test_the_terminal_tells_of_inputs_and_0_examples_leave_them_out(command, kind, texts_are):
    words = ["old.npy", "new.npy", "--data", "t.csv:text"]
    pd.DataFrame({"text": TEXTS}).to_csv("t.csv", index=False)
    if texts_are == "ids":
        words = ["old.csv", "new.csv"]
        for name, scores in zip(words, (OLD, NEW), strict=True):
            pd.DataFrame(scores, pd.Index(TEXTS, name="id"), [*"abc"]).to_csv(name)
    words = ["diff", *words, "--kind", kind, "--out", "out"]
    assert "The page holds 3 of your inputs" in command(*words, "--examples", "3").out
    shown = content("out")
    assert "confidential" in shown["diff.html"]
    assert "--examples 0" in command(*words, "--json").err
    said = command(*words, "--examples", "0")
    assert not re.search("confidential|your inputs", str([said.out, said.err, content("out")]))
    assert content("out")["diff.json"] == shown["diff.json"]
    assert sorted(pd.read_csv("out/samples.csv")["id"]) == list(range(60))


@pytest.mark.parametrize("form", ["jane{}@mail.com", "site{}.com", "doc-{}"])
def test_no_id_stays_without_examples_whatever_it_looks_like(form):
    ids = pd.Index(map(form.format, range(60)), name="id")
    old, new = (pd.DataFrame(scores, ids, [*"abc"]) for scores in (OLD, NEW))
    shown, hidden = (repdiff.diff(old, new, kind="classifier", examples=n) for n in (1, 0))
    assert ids[hidden.samples["id"]].tolist() == shown.samples["id"].tolist()


def test_slices_that_are_the_inputs_go_by_their_rows_without_examples(command):
    pd.DataFrame({"text": [*TEXTS[:3]] * 20, "site": ["EU", "US"] * 30}).to_csv(
        "t.csv", index=False
    )
    options = {"kind": "classifier", "examples": 0, "slices": "t.csv"}
    found = repdiff.diff(OLD, NEW, "t.csv:text", **options).slices.groupby("slice")["value"]
    assert set(found.get_group("text")) == {f"as in row {row}" for row in range(3)}
    assert set(found.get_group("site")) == {"EU", "US"}
    with pytest.raises(repdiff.InputError, match="Name the columns to show"):
        repdiff.diff(OLD, NEW, **options)


@pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")
def test_a_language_models_tokens_are_left_out_without_examples():
    torch.manual_seed(0)
    old, new = (torch.nn.Embedding(9, 9) for _ in range(2))
    tokens = torch.randint(9, (30, 6))
    shown, hidden = (repdiff.diff(old, new, tokens, kind="language", examples=n) for n in (2, 0))
    assert (len(shown.examples), len(hidden.examples)) == (2, 0)
    assert shown.samples["label"].notna().all()
    assert hidden.samples.drop(columns=["id", "change"]).isna().all(axis=None)
    pd.testing.assert_frame_equal(shown.summary, hidden.summary)


def test_a_warning_points_at_the_caller_of_diff():
    certain = np.eye(3)[np.arange(30) % 3]
    with pytest.warns(repdiff.ReliabilityWarning, match="kl is infinite") as caught:
        repdiff.diff(np.full((30, 3), 1 / 3), certain, kind="classifier")
    assert {warning.filename for warning in caught} == {__file__}


def test_a_share_in_a_message_has_no_exponent():
    assert [*map(rough_percent, (1.23, 0.0456, 1.2e-7))] == ["120 %", "4.6 %", "0.000012 %"]
