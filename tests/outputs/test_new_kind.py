"""A new kind of output is one file and one line, and a comparison's result is plain data."""

import dataclasses
import json
import pickle
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
import torch
from experiments import caller

import repdiff
from repdiff.comparison.result import Comparison
from repdiff.measures import intervals
from repdiff.outputs.kind import LEVEL, OutputKind, OutputMeasure
from repdiff.outputs.registry import KINDS
from repdiff.report.diff_page import draw_page
from repdiff.report.verdict import write_verdict
from repdiff.rows import load


class SignKind(OutputKind):
    """The one file: a model gives one real number, and its decision is that number's sign."""

    measures = {"gap": OutputMeasure("mean distance between the outputs", (0, np.inf), "lower")}  # noqa: RUF012
    decisions = "signs"

    def terms(self, old, new, targets):
        old, new = load(old)[:, 0], load(new)[:, 0]
        return {"old": old, "new": new, "change": abs(new - old), "disagreement": old * new < 0}

    def summarise(self, terms, groups):
        return {"gap": intervals.positive_mean(terms["change"], LEVEL, groups)}


@pytest.fixture
def registered(monkeypatch):
    """The one line."""
    monkeypatch.setitem(KINDS, "sign", SignKind)


@pytest.mark.usefixtures("registered")
def test_a_new_kind_gets_models_layers_slices_a_verdict_and_a_page(tmp_path):
    torch.manual_seed(0)
    x, body = torch.randn(200, 4), torch.nn.Linear(4, 5)
    old, new = (torch.nn.Sequential(body, torch.nn.Linear(5, 1)) for _ in range(2))
    before, after = (model(x).detach().numpy()[:, 0] for model in (old, new))
    flipped, side = before * after < 0, x[:, 0].numpy() > 0

    found = repdiff.diff(old, new, x, kind="sign", slices={"right": side})

    assert (found.kind, found.first_drift) == ("sign", "1")
    assert found.summary["value"].to_dict() == pytest.approx({"gap": abs(after - before).mean()})
    assert list(found.slices["disagreement"]) == [flipped[~side].mean(), flipped[side].mean()]
    assert str(found).startswith(f"{flipped.sum()} of 200 signs changed")
    found.save(tmp_path)
    assert "mean distance between the outputs" in (tmp_path / "diff.html").read_text()


@pytest.mark.usefixtures("registered")
def test_the_command_holds_a_new_kinds_measure_to_a_limit(tmp_path, capsys):
    old = np.random.default_rng(0).normal(size=50)
    np.save(tmp_path / "old.npy", old)
    np.save(tmp_path / "new.npy", old + 0.25)
    files = [str(tmp_path / name) for name in ("old.npy", "new.npy")]
    done = caller(capsys)("diff", *files, "--kind", "sign", "--json", "--fail-above", "gap=0.2")
    assert done.code == 1
    assert json.loads(done.out)["gap"]["value"] == pytest.approx(0.25)


def leaves(value):
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [value]


@pytest.mark.parametrize("kind", ["classifier", "embedding", "language"])
def test_the_verdict_and_the_page_are_drawn_from_plain_data(kind):
    torch.manual_seed(0)
    old, new = torch.nn.Embedding(7, 7), torch.nn.Embedding(7, 7)
    data, labels = torch.randint(7, (120, 6)), None
    if kind != "language":
        old, new = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)
        data, labels = torch.randn(120, 4), np.arange(120) % 3
    found = repdiff.diff(old, new, data, labels, kind)

    plain = str | int | float | np.generic | pd.DataFrame | None
    assert [leaf for leaf in leaves(found) if not isinstance(leaf, plain)] == []
    copy = pickle.loads(pickle.dumps(Comparison(**vars(found))))
    assert str(found).startswith("\n".join(write_verdict(copy)))
    assert draw_page(copy) == draw_page(found)
    assert copy.examples
