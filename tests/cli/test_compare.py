"""`repdiff compare` prints the library's values, and ends a mistake with 2 and a message."""

import json
import re
import sys
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest

import repdiff
from repdiff.cli.main import main
from repdiff.comparison.files import HeadOptions, split_files
from repdiff.measures.heads import Head
from repdiff.readers.opening import open_input
from repdiff.samples.join import ReadOptions

RNG = np.random.default_rng(0)
A = RNG.normal(size=(600, 4))
B, C = A[:, :3] + RNG.normal(size=(2, 600, 3))
Y = (A[:, 0] > 0).astype(int) + (A[:, 1] > 1)
ODD = 'l\'été: [bold]"1" :smile:.npy'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The exit status, standard output and standard error of the command."""
    monkeypatch.chdir(tmp_path)
    for name, values in {"a.npy": A, "b.npy": B, "c.npy": C, "y.npy": Y, ODD: B}.items():
        np.save(name, values)

    def command(line, *more):
        with pytest.raises(SystemExit) as ending:
            main(["compare", *line.split(), *more])
        return ending.value.code, *capsys.readouterr()

    return command


def parts(seed=0):
    task = HeadOptions(Head(seed=seed), "y.npy", None, 0.2)
    return split_files({"a": open_input(A, "a", "features")}, task, ReadOptions())


def test_json_of_two_inputs_is_one_object_and_nothing_else(run):
    status, out, err = run("--json a.npy", ODD)
    assert (status, json.loads(out), err) == (0, repdiff.compare(A, B), "")
    assert json.loads(run("a.npy a.npy --json")[1]) == pytest.approx({"cka": 1, "cca_r2": 1})


def test_flags_reach_the_measures(run):
    maps, mask = RNG.normal(size=(600, 3, 4)) + A[:, None], RNG.random((600, 3)) < [1, 0.5, 0.5]
    np.savez("t.npz", tokens=maps, mask=mask)
    out = run(
        "t.npz:tokens t.npz:tokens --measures gulp,pwcca_distance --option gulp.lambda=0.5 --json "
        "--pool cls,mean --mask t.npz:mask --subsample 300 --seed 3"
    )[1]
    keywords = {"pool": {"a": "cls"}, "mask": mask, "subsample": 300, "seed": 3}
    options = {"gulp": {"lambda": 0.5}}
    assert json.loads(out) == repdiff.compare(
        maps, maps, ["gulp", "pwcca_distance"], options, **keywords
    )


@pytest.mark.usefixtures("run")
def test_the_split_holds_out_a_share_of_each_class_and_follows_the_seed():
    train, test = parts()
    assert sorted([*train.data.rows, *test.data.rows]) == list(range(600))
    assert np.bincount(test.labels).tolist() == np.round(np.bincount(Y) / 5).tolist()
    assert (
        test.data.rows.tolist() == parts()[1].data.rows.tolist() != parts(1)[1].data.rows.tolist()
    )


def test_labels_add_td_with_accuracies_and_its_excess_in_the_tables(run):
    rows = [(A[part.data.rows], B[part.data.rows], Y[part.data.rows]) for part in parts()]
    expected = repdiff.transfer(*rows, floor=True)
    found = json.loads(run("a.npy b.npy --labels y.npy --json")[1])
    assert found == repdiff.compare(A, B) | {"td_cls": expected.td_cls}
    status, out, err = run("--labels y.npy a.npy", ODD)
    assert (status, err) == (0, "")
    assert ODD in out
    lines = [line.split() for line in out.splitlines()]
    assert ["td_cls", "A,", "B", f"{expected.td_cls:.4f}", "lower"] in lines
    assert ["B", f"{expected.accuracy_b:.4f}", "1"] in lines
    value, low, high, _ = astuple(expected.td_excess)
    assert f"A, B {value:.4f} {low:.4f} to {high:.4f}".split() in lines


def test_the_order_of_rows_with_ids_changes_no_value(run):
    ids = pd.Index([f"img_{i}" for i in range(600)], name="id")
    for seed, (name, values) in enumerate({"a.csv": A, "b.csv": B, "y.csv": Y}.items()):
        pd.DataFrame(values, ids).sample(frac=1, random_state=seed).to_csv(name)
    expected = json.loads(run("a.npy b.npy --labels y.npy --json")[1])
    assert json.loads(run("b.csv a.csv --labels y.csv --json")[1]) == pytest.approx(expected)
    assert "y.npy does not name its rows" in run("a.csv b.csv --labels y.npy")[2]


def test_named_test_files_and_head_settings_give_the_value_of_transfer(run):
    np.savez("test.npz", a=A[:200] + 0.1, b=C[:200], y=Y[:200])
    out = run(
        "a.npy b.npy --labels y.npy --test test.npz:a --test test.npz:b --test-labels test.npz:y "
        "--measures td_soft --C 0.01 --scaling whiten --json"
    )[1]
    test = (A[:200] + 0.1, C[:200], Y[:200])
    expected = repdiff.transfer((A, B, Y), test, C=0.01, scaling="whiten")
    assert json.loads(out) == pytest.approx(
        {"td_cls": expected.td_cls, "td_soft": expected.td_soft}
    )


def test_among_several_inputs_the_good_pairs_finish_and_the_failures_are_listed(run):
    np.save("nan.npy", np.where(np.arange(600)[:, None] == 500, np.nan, C))
    pd.DataFrame({"f": ["0.5", "1.5", "oops"]}).to_csv("bad.csv")
    status, out, err = run("a.npy nan.npy bad.csv b.npy --labels y.npy --measures cka --json")
    good = {(r["a"], r["b"], r["measure"]): r["value"] for r in json.loads(out) if not r["error"]}
    expected = json.loads(run("a.npy b.npy --labels y.npy --measures cka --json")[1])
    assert good == {("a.npy", "b.npy", name): value for name, value in expected.items()}
    assert status == 2
    assert all(part in err for part in ("10 of 12", "nan.npy holds NaN at row 500", "'oops'"))
    status, out, _ = run("a.npy b.npy c.npy --measures pwcca_distance")
    assert (status, out.count("pwcca_distance")) == (0, 6)


def test_a_warning_goes_to_standard_error_and_names_a_flag(run):
    np.save("loud.npy", A * [1000, 1, 1, 1])
    status, out, err = run("loud.npy b.npy --labels y.npy --json")
    assert (status, list(json.loads(out))) == (0, ["cka", "cca_r2", "td_cls"])
    assert err.count("warning") == err.count("--scaling whiten") == 1


def test_a_terminal_is_shown_progress_on_standard_error(run, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, out, err = run("a.npy b.npy --json")
    assert "Reading b.npy" in err
    assert json.loads(out) == repdiff.compare(A, B)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.npy", "at least two"),
        ("a.npy b.npy absent.npy", "absent.npy does not exist"),
        ("a.npy C=1.npy", "C=1.npy does not exist"),
        ("a.npy short.npy", "a.npy has 600 rows and short.npy has 50"),
        ("a.npy b.npy --measures ckaa", "Did you mean 'cka'"),
        ("a.npy b.npy --measures ,", "No measure"),
        ("a.npy b.npy --measures td_cls", "Add --labels"),
        ("a.npy b.npy --scaling whiten", "Add --labels"),
        ("a.npy b.npy --option gulp.lambda=1", "none of the --measures"),
        ("a.npy b.npy --option cca_r2.rank_tol=x", "rank_tol of cca_r2 must be"),
        ("a.npy b.npy --pool mean,cls,mean", "3 values for 2 inputs"),
        ("a.npy b.npy --labels short.npy", "a.npy has 600 rows and short.npy has 50"),
        ("a.npy b.npy --labels c.npy", "one label for each row"),
        ("a.npy b.npy --labels ids.npy", "not ids"),
        ("a.npy b.npy --labels y.npy --C 0", "C must be"),
        ("a.npy b.npy --labels y.npy --test-share 1", "between 0 and 1"),
        ("a.npy b.npy --labels y.npy --test a.npy --test-labels y.npy", "--test 2 times"),
    ],
)
def test_a_mistake_ends_with_2_and_its_cause(line, message, run):
    np.save("short.npy", Y[:50])
    np.save("ids.npy", np.arange(600))
    status, out, err = run(f"{line} --json")
    assert (status, out) == (2, "")
    assert message in err


def test_samples_without_a_label_are_neither_fitted_nor_held_out(run):
    known = A[:, 3] < 1.2
    np.save("marked.npy", np.where(known, Y, -1))
    pd.DataFrame({"id": range(600), "y": np.where(known, Y, None)}).to_csv("y.csv", index=False)
    np.savez("known.npz", a=A[known], b=B[known], y=Y[known])
    expected = json.loads(run("known.npz:a known.npz:b --labels known.npz:y --json")[1])
    for labels in ("marked.npy", "y.csv"):
        _, out, err = run(f"a.npy b.npy --labels {labels} --json")
        assert json.loads(out)["td_cls"] == expected["td_cls"]
        assert f"no label in {np.sum(~known)} of its 600 rows" in err


def test_a_table_of_zeros_and_ones_gives_several_labels_for_each_sample(run):
    pd.DataFrame(tags := (A[:, :3] > 0) * 1, columns=[*"uvw"]).to_csv("y.csv", index=False)
    out = run("a.npy b.npy --labels y.csv --test a.npy --test b.npy --test-labels y.csv --json")[1]
    assert json.loads(out)["td_cls"] == repdiff.transfer((A, B, tags), (A, B, tags)).td_cls
    assert "3 labels, 480 training rows" in run("a.npy b.npy --labels y.csv")[1]


def test_groups_are_held_out_whole(run):
    ids = np.arange(600) // 6
    # Only a head that has seen a group can know its label.
    line = "g.npz:x g.npz:x --labels g.npz:y --measures td_cls"
    x = np.eye(100)[ids] + 0.01 * np.random.default_rng(0).normal(size=(600, 100))
    np.savez("g.npz", x=x, y=RNG.integers(4, size=100)[ids], patient=ids)
    outputs = [run(line + more)[1] for more in ("", " --groups g.npz:patient")]
    leaky, fair = (float(re.search(r"^A +(\d\S+)", out, re.MULTILINE)[1]) for out in outputs)
    assert fair < 0.5 < 0.95 < leaky
    assert "120 rows in 20 groups held out" in outputs[1]
    line += " --groups g.npz:patient --test g.npz:x --test g.npz:x --test-labels g.npz:y"
    assert "--test-groups, or neither" in run(line)[2]
    assert "both training and test rows" in run(f"{line} --test-groups g.npz:patient")[2]
