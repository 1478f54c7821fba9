"""`repdiff diff`: what it prints, its files, and its exit status."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import repdiff
from repdiff.cli.main import main
from repdiff.comparison.limits import Limit

RNG = np.random.default_rng(0)
OLD = 2 * RNG.normal(size=(200, 3))
NEW, Y = OLD + RNG.normal(size=OLD.shape), OLD.argmax(1)
SAVED = "old.npy new.npy --kind classifier"
NASTY = '=<script>alert("$x$")</script>\x1b[31m'
NETS = f"""
from torch import nn

def build():
    print("building")
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh())
    model.add_module({NASTY.partition(chr(27))[0]!r}, nn.Linear(5, 3))
    return model
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, values in {"old": OLD, "new": NEW, "y": Y}.items():
        np.save(name, values)

    def command(line):
        with pytest.raises(SystemExit) as ending:
            main(["diff", *line.split()])
        return ending.value.code, *capsys.readouterr()

    return command


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(Path(file).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_the_verdict_comes_first_and_the_files_hold_what_python_gives(run):
    found = repdiff.diff(OLD, NEW, labels=Y, kind="classifier")
    status, printed, errors = run(f"{SAVED} --labels y.npy --out a/b")
    assert (status, errors) == (0, "")
    assert " ".join(printed.split()).startswith(" ".join(repr(found).split()))
    assert printed.rstrip().endswith("a/b/diff.html")
    pd.testing.assert_frame_equal(pd.read_csv("a/b/samples.csv"), found.samples)
    numbers = json.loads(run(f"{SAVED} --labels y.npy --json")[1])
    assert numbers == json.loads(Path("a/b/diff.json").read_text())
    assert numbers["disagreement"] == found.summary.loc["disagreement"].to_dict()
    assert numbers["mcnemar_p"]["low"] is None


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        ("--fail-above disagreement=0.5 --fail-below accuracy_old=1", 0),
        ("--fail-above disagreement=0.5 --fail-above negative_flip_rate=0", 1),
        ("--fail-below accuracy_change=-0.01", 1),
    ],
)
def test_the_status_is_1_past_a_limit_and_json_stays_alone(run, limits, status):
    found, printed, errors = run(f"{SAVED} --labels y.npy --json {limits}")
    assert (found, "the limit of" in errors) == (status, bool(status))
    assert "kl" in json.loads(printed)


def test_the_page_and_the_json_have_each_limits_outcome(run):
    limits = "--fail-above disagreement=0.01 --fail-above kl=50 --fail-below kl=0.001"
    assert run(f"{SAVED} {limits} --out o")[0] == 1
    numbers = json.loads(Path("o/diff.json").read_text())
    assert numbers["disagreement"]["limits"] == [
        {"side": "above", "limit": 0.01, "outcome": "fail"}
    ]
    assert [limit["outcome"] for limit in numbers["kl"]["limits"]] == ["pass", "pass"]
    assert "limits" not in numbers["js"]
    text, rate = Page("o/diff.html").text, np.mean(NEW.argmax(1) != Y)
    assert f"Fail: disagreement is {rate:g}, above the limit of 0.01." in text
    assert text.count("Pass: kl is") == 2


@pytest.mark.parametrize(
    ("line", "measure"),
    [
        ("old.npy narrow.npy --kind embedding", "cosine"),
        ("old.npy new.npy --kind regression", "spearman"),
        ("y.npy y.npy --kind classifier", "js"),
    ],
)
def test_a_limit_on_a_measure_that_the_outputs_lack_is_refused_before_the_work(run, line, measure):
    np.save("narrow.npy", NEW[:, :2])
    status, printed, errors = run(f"{line} --fail-above {measure}=0.5")
    assert (status, printed, f"no measure {measure!r} here" in errors) == (2, "", True)


@pytest.mark.xdist_group("transformers")
def test_generated_answers_take_a_limit_and_stay_private_without_examples(run):
    from contract.architectures import ARCHITECTURES
    from contract.forms import FOLDER

    specimen = ARCHITECTURES["gpt2"].specimen
    _, faulty = next(specimen.with_a_weight_scrambled())
    for name, each in {"a": specimen, "b": faulty}.items():
        FOLDER.ship(each, Path(name))
    Path("t.txt").write_text("\n".join(specimen.architecture.inputs.data))
    line = "a b --data t.txt --generate 3 --fail-above diverged=0 --out o"
    for examples in (1, 0):
        status, printed, errors = run(f"{line} --examples {examples}")
        assert (status, "diverged is" in errors) == (1, True)
        shown = [printed, Page("o/diff.html").text, Path("o/samples.csv").read_text()]
        assert [bool(re.search(r"\bw\d", text)) for text in shown] == [bool(examples)] * 3


def test_a_limit_that_only_a_better_model_fails_gets_a_warning(run):
    status, _, errors = run(f"{SAVED} --fail-below disagreement=0.01")
    assert (status, "use --fail-above" in errors) == (0, True)


@pytest.mark.parametrize("side", ["above", "below"])
def test_a_value_that_is_no_number_fails_its_limit(side):
    assert Limit(side, "error_consistency", 0.5).outcome(float("nan")) == "fail"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("old.npy new.npy", "Pass --kind classifier"),
        (f"{SAVED} --fail-above disagrement=1", "Did you mean 'disagreement'"),
        (f"{SAVED} --fail-above mcnemar_p=1", "It needs labels"),
        (f"{SAVED} --fail-above disagreement=2", "For 2 %, write 0.02."),
        (f"{SAVED} --fail-above disagreement=1", "can never fail"),
        (f"{SAVED} --fail-above js=0.7", "can never fail"),
        (f"{SAVED} --fail-below kl=0", "can never fail"),
        (f"{SAVED} --fail-above kl=-0.1", "can never pass"),
        (f"{SAVED} --labels y.npy --fail-below accuracy_new=90", "can never pass"),
        (f"{SAVED} --labels y.npy --fail-below accuracy_change=-1", "can never fail"),
        (f"{SAVED} --fail-above kl=0.1 --fail-below kl=0.2", "No value passes both"),
        (f"{SAVED} --examples -1", "examples must be a whole number from 0"),
        (f"{SAVED} --fail-above kl", "as in disagreement=0.01"),
        (f"{SAVED} --fail-above kl=nan", "give one number"),
        (f"{SAVED} --out y.npy/here", "is no folder"),
        (f"{SAVED} --image-size big", "'big' is no number"),
        ("old.npy nets:build", "needs --data"),
        ("old.npy absent:build --data y.npy", "No module named 'absent'"),
        ("old.npy absent.onnx --data y.npy", "absent.onnx does not exist"),
        ("old.npy cifar_resnet:20 --data y.npy", "the mean and std that it was trained on"),
    ],
)
def test_a_mistake_ends_with_2_and_a_message(run, line, message):
    status, printed, errors = run(line)
    assert (status, printed) == (2, "")
    assert message in errors


def test_a_function_gets_its_checkpoints_and_a_layers_name_stays_text(run, monkeypatch):
    Path("own_diffed.py").write_text(NETS)
    exec(NETS, made := {})
    torch.manual_seed(0)
    torch.save((model := made["build"]()).state_dict(), "a.pt")
    model[2].weight.data += 0.5 * torch.randn(3, 5)
    torch.save({"state_dict": model.state_dict()}, "b.pt")
    np.savetxt("x.csv", OLD, delimiter=",")
    common = "--data x.csv --kind classifier"
    run("--help")
    status, printed, _ = run(f"own_diffed:build@a.pt own_diffed.py:build@b.pt {common} --out o")
    assert status == 0
    assert "The drift begins at =<script>" in printed
    page = Page("o/diff.html")
    assert "svg" in page.tags
    assert "script" not in page.tags
    assert all(link.startswith(("data:", "#")) for link in page.links)
    same = run(f"own_diffed:build own_diffed:build {common} --json")
    assert json.loads(same[1])["kl"]["value"] == 0


def test_users_text_stays_text_on_the_terminal_the_page_and_in_csv(run):
    texts = [f"{NASTY} {row}" for row in range(200)]
    about = pd.DataFrame(
        {"id": [f"{text}." for text in texts], "text": texts, NASTY[1:9]: [NASTY, "b"] * 100}
    )
    about.to_csv("t.csv", index=False)
    for kind in ("classifier", "embedding"):
        line = f"old.npy new.npy --kind {kind} --data t.csv:text --slices t.csv:<script> --out o"
        status, printed, _ = run(line)
        assert status == 0
        assert "\x1b" not in printed
        assert "script" not in (page := Page("o/diff.html")).tags
        assert NASTY in page.text
        assert pd.read_csv("o/samples.csv")["id"].str.startswith("'=").all()
    assert "as in 't.csv:text'" in run(f"{SAVED} --data t.csv")[2]


def test_texts_without_ids_go_by_their_row_numbers_and_find_their_labels(run):
    about = pd.DataFrame({"text": [f"Text number {row}" for row in range(200)], "label": Y})
    about.to_csv("t.csv", index=False)
    about[::-1].to_csv("backwards.csv", index=False)
    assert run(f"{SAVED} --data t.csv:text --labels backwards.csv:label --out o")[0] == 0
    samples = pd.read_csv("o/samples.csv")
    assert samples["label"].tolist() == Y[samples["id"]].tolist()


def test_saved_outputs_need_no_torch(run):
    script = "import repdiff, sys; repdiff.diff('old.npy', 'new.npy', kind='classifier'); "
    subprocess.run([sys.executable, "-c", f"{script}assert 'torch' not in sys.modules"], check=True)
