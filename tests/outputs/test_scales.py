"""Logits and probabilities in every unit and precision give the measures of their values."""

import numpy as np
import pandas as pd
import pytest
import torch
from saved_scores import NEW, OLD, P, Q, Y, assert_measures, classifiers, two_models
from scipy.special import expit, log_softmax, softmax

import repdiff
from repdiff import InputError

pytestmark = pytest.mark.filterwarnings("ignore:kl is infinite")
STORED = {
    "two decimals": lambda p: p.round(2),
    "three decimals in float32": lambda p: p.round(3).astype(np.float32),
    "float16": lambda p: p.astype(np.float16),
    "bfloat16, widened": lambda p: torch.tensor(p).bfloat16().float().numpy(),
    "percent": lambda p: 100 * p,
    "percent with one decimal": lambda p: (100 * p).round(1),
    "whole percent": lambda p: (100 * p).round().astype(int),
    "bytes, rounded": lambda p: (255 * p).round().astype(np.uint8),
    "bytes, cut": lambda p: (255 * p).astype(np.uint8),
    "16 bits": lambda p: (65535 * p).astype(np.uint16),
    "256ths": lambda p: np.rint(256 * p).clip(0, 255) / 256,
}


@pytest.mark.parametrize("classes", [2, 20, 300])
@pytest.mark.parametrize("form", STORED)
def test_probabilities_are_known_in_any_unit_and_precision(form, classes):
    p, q = (STORED[form](softmax(x, 1)) for x in two_models(classes, 60, 3.0)[:2])
    found = classifiers(p, q)
    assert_measures(found, p, q)
    assert repdiff.compare_predictions(p, q, measures="js")["js"] == found.summary["value"]["js"]


def test_signed_bytes_count_from_minus_128():
    steps = np.rint(256 * Q).clip(0, 255)
    assert_measures(classifiers(OLD, (steps - 128).astype(np.int8)), P, steps)


@pytest.mark.parametrize("form", [np.log, np.log2, np.log10, lambda p: -np.log(p)])
def test_logarithms_of_probabilities_are_known_in_any_base_and_sign(form):
    assert_measures(classifiers(OLD, form(Q)))


@pytest.mark.parametrize("shift", [25, 1000, -1000])
def test_a_shift_of_all_logits_changes_nothing(shift):
    assert_measures(classifiers(OLD + shift, NEW + shift))


def test_the_largest_probabilities_are_rescaled_only_on_request():
    top = np.where(np.sort(Q, 1)[:, -2:-1] <= Q, Q, 0)
    with pytest.raises(InputError, match='scores="probabilities"'):
        classifiers(OLD, top)
    assert_measures(classifiers(OLD, top, scores="probabilities"), P, top)


@pytest.mark.parametrize(
    "scores",
    [expit(NEW), 100 * expit(NEW), np.rint(7 * Q), (10 * NEW).astype(np.int8)],
    ids=["sigmoids", "sigmoids in percent", "votes", "quantised logits"],
)
def test_scores_that_may_be_logits_are_refused_until_they_are_called_so(scores):
    with pytest.raises(InputError, match='scores="logits"'):
        classifiers(P, scores)
    assert_measures(classifiers(P, scores, scores="logits"), P, softmax(scores.astype(float), 1))


def test_scores_overrules_the_values_only_if_it_can_be_true():
    assert_measures(classifiers(P, Q, scores="logits"), softmax(P, 1), softmax(Q, 1))
    with pytest.raises(InputError, match="they are no probabilities"):
        classifiers(OLD, NEW, scores="probabilities")
    with pytest.raises(InputError, match="only to one saved column"):
        classifiers(OLD, NEW, scores="classes")
    with pytest.raises(InputError, match="Did you mean 'logits'"):
        classifiers(OLD, NEW, scores="logit")
    with pytest.raises(InputError, match="scores= applies only"):
        repdiff.diff(OLD, NEW, kind="embedding", scores="logits")


def test_compare_predictions_takes_logits_on_request():
    right = repdiff.compare_predictions(P, Q, Y)
    assert repdiff.compare_predictions(OLD, NEW, Y, scores="logits") == pytest.approx(right)


def test_one_column_on_one_side_of_0_needs_to_be_named():
    p, q = expit(OLD[:, 0]), expit(NEW[:, 0])
    both = [np.column_stack([1 - x, x]) for x in (p, q)]
    for form in (lambda x: 100 * x, np.log, lambda x: 500 + 100 * x):
        with pytest.raises(InputError, match='kind="regression"'):
            classifiers(form(p), form(q))
    assert_measures(classifiers(100 * p, q, scores="probabilities"), *both)
    as_logits = (np.column_stack([expit(-x), expit(x)]) for x in (p, q))
    assert_measures(classifiers(p, q, scores="logits"), *as_logits)


def test_one_probability_may_pass_1_by_rounding():
    p = np.array([0.1, 0.3, 0.8, 1 + 1e-7], np.float32)
    assert classifiers(p, p[::-1]).summary["value"]["disagreement"] == 1


@pytest.mark.parametrize("mask", [-np.inf, np.finfo(np.float32).min, -1e9])
def test_a_masked_class_counts_for_nothing(mask, tmp_path):
    old, new = (np.column_stack([x, np.full(len(x), mask)]) for x in (OLD, NEW))
    pd.DataFrame(new).to_csv(tmp_path / "new.csv", index=False)
    found = classifiers(old, tmp_path / "new.csv", labels=Y)
    pd.testing.assert_frame_equal(found.summary, classifiers(OLD, NEW, labels=Y).summary)
    assert found.first_drift == "output"


def test_a_model_that_runs_may_mask_a_class():
    class Masking(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x).masked_fill(torch.arange(5) == 4, -torch.inf)

    torch.manual_seed(0)
    model, x = Masking(torch.nn.Linear(4, 4), torch.nn.Linear(4, 5)), torch.tensor(OLD).float()
    p = model(x).softmax(1).detach().numpy()
    assert_measures(classifiers(model, np.column_stack([Q, 0 * Y]), data=x), p[:, :4], Q)
    assert classifiers(model, model, data=x).first_drift is None


def test_kl_is_infinite_only_if_the_new_model_alone_masks_a_class():
    masked = np.where(np.arange(4) == 1, -np.inf, NEW)
    assert classifiers(OLD, masked).summary["value"]["kl"] == np.inf
    assert classifiers(masked, OLD).summary["value"]["kl"] < np.inf
    with pytest.raises(InputError, match="Row 0 of new masks every class"):
        classifiers(OLD, np.vstack([np.full(4, -np.inf), NEW[1:]]))


def test_kl_of_huge_logits_is_finite_and_js_stays_within_its_bound():
    old, new = 500 * OLD, -500 * OLD
    summary = classifiers(old, new).summary
    kl = softmax(old, 1) * (log_softmax(old, 1) - log_softmax(new, 1))
    assert summary.loc["kl", "value"] == pytest.approx(kl.sum(1).mean())
    assert summary.loc["js"].between(0.69, np.log(2)).all()
    assert repdiff.compare_predictions([[5e-324, 1]] * 2, [[0, 1]] * 2, measures="js")["js"] < 1e-99


@pytest.mark.parametrize("columns", [slice(None), 0])
def test_logits_decide_where_their_probabilities_round_to_a_tie(columns):
    tiny = 1e-20 * OLD[:, columns]
    found = classifiers(tiny, -tiny, scores="logits")
    assert found.summary["value"]["disagreement"] == 1


def test_saved_scores_are_refused_before_the_other_model_runs():
    seen, model = [], torch.nn.Linear(4, 4)
    model.register_forward_hook(lambda _, inputs, output: seen.append(len(output)))
    with pytest.raises(InputError, match="multilabel"):
        classifiers(expit(OLD), model, data=torch.tensor(OLD).float())
    assert sum(seen) < len(OLD)


def test_rounded_logits_of_two_classes_are_no_signed_bytes():
    old, new = np.random.default_rng(0).normal(size=(2, 600, 2)).round()
    assert_measures(classifiers(old, new), softmax(old, 1), softmax(new, 1))
    old, new = (x[:, :1] * [9, -9] for x in (old, new))
    with pytest.raises(InputError, match="rounded logits"):
        classifiers(old, new)
    assert_measures(classifiers(old, new, scores="logits"), softmax(old, 1), softmax(new, 1))
    assert_measures(classifiers(old, new, scores="probabilities"), old + 128, new + 128)
