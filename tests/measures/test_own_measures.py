import sys

import numpy as np
import pytest
from experiments import caller
from scipy.linalg import orth

import repdiff
from repdiff import InputError, ReliabilityWarning
from repdiff.measures import own, registry


@pytest.fixture(autouse=True)
def _forgetting():
    yield
    registry.REGISTERED.clear()
    own.import_measure.cache_clear()
    sys.modules.pop("my_measures", None)


def cka(a, b):
    a -= a.mean(axis=0)
    b -= b.mean(axis=0)
    return np.sum((a.T @ b) ** 2) / np.linalg.norm(a.T @ a) / np.linalg.norm(b.T @ b)


def test_a_function_gets_the_contract_and_the_chance_level_of_its_built_in_twin(related):
    contract = repdiff.register_measure("mine", cka)
    assert contract == own.Contract(registry.MEASURES["cka"].invariances, True, ())
    a, b = (x.copy() for x in related)
    table = repdiff.compare_all({"a": a, "b": b}, ["mine", "cka"], shuffles=20)
    for column in ("value", "chance", "p_value"):
        assert table[column][0] == pytest.approx(table[column][1])
    assert np.array_equal(a, related[0])


def test_an_asymmetric_function_is_measured_both_ways(related):
    assert not repdiff.register_measure("mine", lambda a, b: cka(a, b) / a.std()).symmetric
    assert len(repdiff.compare_all(dict(zip("ab", related, strict=True)), "mine")) == 2


def inside(a, b):
    """The share of a's span that lies in b's, which is symmetric where the ranks are equal."""
    u, v = (orth(x - x.mean(axis=0)) for x in (a, b))
    return np.sum((u.T @ v) ** 2) / u.shape[1]


def test_a_function_that_is_asymmetric_between_unequal_widths_is_measured_both_ways(related):
    assert not repdiff.register_measure("mine", inside).symmetric
    table = repdiff.compare_all({"wide": related[1], "narrow": related[1][:, :2]}, "mine")
    assert table["value"].tolist() == pytest.approx([2 / 7, 1])


def test_one_order_is_listed_only_if_these_inputs_give_the_same_in_both(related):
    a = related[0]
    # The trial has full ranks, and this function refuses its unequal widths.
    assert repdiff.register_measure("mine", lambda a, b: inside(a + 0 * b, b)).symmetric
    assert len(repdiff.compare_all({"a": a, "b": a**2, "c": a**3}, "mine")) == 3
    table = repdiff.compare_all({"a": a, "dead": a * [1, 1, 0, 0, 0]}, "mine")
    assert table["value"].tolist() == pytest.approx([2 / 5, 1])


def test_the_wrong_kind_gives_no_chance_level_and_no_best_layer(related):
    with pytest.warns(ReliabilityWarning):
        repdiff.register_measure("mine", lambda a, b: 1 - cka(a, b))
    a, b = related
    with pytest.raises(InputError, match='kind "distance"'):
        repdiff.compare_all({"a": a, "b": b}, "mine", shuffles=5)
    with pytest.raises(InputError, match='kind "distance"'):
        repdiff.compare_all({"a": {"1": a, "2": b}, "b": b}, "mine")


def test_a_function_cannot_be_declared_symmetric_against_the_evidence(
    related, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_measures.py").write_text("def wide(a, b):\n    return a.shape[1]\n")
    with pytest.raises(InputError, match="Remove its option symmetric"):
        repdiff.compare(*related, "my_measures:wide", {"my_measures:wide": {"symmetric": True}})


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda a, b: 1 - cka(a, b), 'Give it kind "distance"'),
        (lambda a, b: cka(a[:50], b[:50]), "order of the samples"),
        (lambda a, b: cka(a, b) + np.random.default_rng().random() / 2, "another value each time"),
    ],
)
def test_a_broken_rule_is_named(function, fault):
    with pytest.warns(ReliabilityWarning, match=fault):
        repdiff.register_measure("mine", function)


@pytest.mark.parametrize(
    ("result", "message"),
    [(None, "one number"), ([1, 2], "one number"), ("1", "one number"), (np.nan, "no finite")],
)
def test_what_is_no_number_is_refused(related, result, message):
    repdiff.register_measure("mine", lambda a, b: result)
    with pytest.raises(InputError, match=message):
        repdiff.compare(*related, "mine")


@pytest.mark.parametrize(
    "given", [("cka", cka), ("td_cls", cka), ("a:b", cka), ("mine", 3), ("mine", cka, "metric")]
)
def test_a_wrong_registration_is_refused(given):
    with pytest.raises(InputError):
        repdiff.register_measure(*given)
    assert not registry.REGISTERED


def test_the_command_line_takes_a_function_of_the_current_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_measures.py").write_text("def gap(a, b):\n    return abs(a - b).max()\n")
    np.save("a.npy", np.eye(3))
    np.save("b.npy", 8 * np.eye(3))
    words = "compare", "a.npy", "b.npy", "--measures"
    said = caller(capsys)(*words, "my_measures:gap", "--option", "my_measures:gap.kind=distance")
    assert (said.code, said.err) == (0, "")
    assert said.out.split()[-2:] == ["7.0000", "lower"]
    assert 'Give it kind "distance"' in caller(capsys)(*words, "my_measures:gap").err
    assert "cannot be imported" in caller(capsys)(*words, "my_measures:gone").err
