import numpy as np
import pandas as pd
import pytest
import torch
from probes.made_up import CPU, normal, problem_of, run, uniform, values
from scipy import stats

from repdiff import InputError
from repdiff.probes.batches import PreparedSplits, Scaling
from repdiff.probes.networks import lipschitz_bounds
from repdiff.probes.stack import initial_parameters
from repdiff.probes.summary import crossing, crossing_over_seeds

Y = uniform()
BOUNDS = ["spectral_product", "jacobian_norm"]


@pytest.mark.parametrize("measure", BOUNDS)
def test_the_bounds_of_a_permutation_are_one(measure):
    factors = Y * [1, 7, 0.3]
    made = problem_of(factors[:, [2, 0, 1]], factors)
    assert values(run("least_squares", made), measure) == pytest.approx(1, abs=1e-6)
    for scaling in ("scalar", "whiten"):
        trained = run("linear", made, scaling=scaling, steps=1200, learning_rates=[0.05])
        assert values(trained, measure) == pytest.approx(1, abs=0.01)


def test_shrinking_the_features_raises_the_bounds_in_proportion():
    plain, shrunk = (run("mlp", problem_of(Y * unit, Y), steps=20) for unit in (1, 1 / 64))
    for measure in BOUNDS:
        assert values(shrunk, measure) == pytest.approx(64 * values(plain, measure))


@pytest.mark.parametrize("kind", ["scalar", "whiten"])
@pytest.mark.parametrize("inputs", [3, 12])
def test_the_bounds_are_those_of_the_whole_map_by_autograd(kind, inputs):
    made = problem_of(normal(80, inputs) @ normal(inputs, inputs, 2) + 4, Y[:80, :2])
    scaling, span = Scaling(made.train.features, kind, CPU), np.array([2.0, 0.5])
    parameters = [torch.tensor(p[None]) for p in initial_parameters((inputs, 6, 6, 2), 0)]
    w1, b1, w2, b2, w3, _ = (p[0].double() for p in parameters)
    gain = torch.tensor(np.dot(np.eye(inputs), scaling.gain))
    w1, w3 = gain @ w1, w3 * torch.tensor(span)

    def probe(x):
        return ((((x - torch.tensor(scaling.mean)) @ w1 + b1).relu() @ w2 + b2).relu() @ w3)[0]

    rows = torch.tensor(made.test.features)
    norms = [np.linalg.norm(torch.autograd.functional.jacobian(probe, x), 2) for x in rows]
    test = PreparedSplits.of(made, scaling).test
    for count, used in ((2, [norms[0], norms[-1]]), (100, norms)):
        found = lipschitz_bounds(parameters, scaling, span, test, count)
        assert found["jacobian_norm"] == pytest.approx(max(used))
    product = np.prod([np.linalg.norm(weight, 2) for weight in (w1, w2, w3)])
    assert found["jacobian_norm"] < found["spectral_product"] == pytest.approx(product)


def test_a_nearly_singular_mix_is_slow_to_learn_until_it_is_whitened():
    mix = 1 / 3 + 0.003 * normal(3, 3)
    made = problem_of((Y @ mix).astype(np.float32), Y)
    last = run("trace", made, trace_steps=400, trace_multiplier=4).query("step == 400")
    assert len(last) == 4
    assert last.query("scaling == 'scalar'")["value"].max() < 0.7
    assert last.query("scaling == 'whiten'")["value"].min() > 0.99
    assert values(run("least_squares", made), "r2") > 0.9999


def test_compactness_finds_the_few_directions_that_matter():
    hidden = np.column_stack([5 * normal(len(Y), 1), Y, 0.01 * normal(len(Y), 4, 2)])
    rotation = np.linalg.qr(normal(20, 8))[0].T
    made = problem_of((hidden @ rotation).astype(np.float32), Y)
    found = run("compactness", made).set_index("measure")["value"]
    sigma = np.linalg.svd(hidden[:1000] - hidden[:1000].mean(axis=0), compute_uv=False)
    assert list(found[["size", "rank", "components"]]) == [3 / 20, 8, 4]
    assert found["condition_number"] == pytest.approx(sigma[0] / sigma[-1], rel=1e-4)
    assert found["effective_rank"] == pytest.approx(np.exp(stats.entropy(sigma)), rel=1e-4)
    assert found["components_r2"] > 0.999


def test_a_condition_number_of_1e9_is_resolved_in_float64():
    rotation = np.linalg.qr(normal(3, 3))[0]
    found = run("compactness", problem_of(Y * [1, 1e-3, 1e-9] @ rotation, Y))
    assert values(found, "condition_number") == pytest.approx(1e9, rel=0.1)


@pytest.mark.parametrize("name", ["dci_linear", "dci_forest"])
def test_a_rescaled_permutation_is_disentangled_and_a_rotation_is_not(name):
    factors = Y[:, :2]
    apart = run(name, problem_of(factors[:, ::-1] * [1, 50], factors))
    mixed = run(name, problem_of(factors @ [[1, 1], [1, -1]], factors))
    for measure in ("disentanglement", "completeness"):
        assert values(apart, measure) > 0.99
        assert values(mixed, measure) < 0.02


def curve(logs, *seeds):
    return pd.DataFrame(
        {"probe": "mlp", "capacity": np.expm1(x), "seed": seed, "factor": "mean"}
        | {"measure": "r2", "value": value}
        for seed, scores in enumerate(seeds)
        for x, value in zip(logs, scores, strict=True)
    )


def test_curves_on_different_grids_cross_where_their_lines_do():
    found = crossing(curve([0, 4, 8], [0.2, 0.4, 0.8]), curve([0, 3, 7], [0.5, 0.5, 0.5]))
    assert values(found, "overtakes") == [1]
    expected = {"crossing": 5, "crossing_after": 3, "crossing_before": 8, "compared_up_to": 7}
    for measure, log in expected.items():
        assert values(found, measure) == pytest.approx(np.expm1(log))


def test_a_lead_that_is_lost_again_is_not_the_crossing():
    found = crossing(curve(range(4), [0, 1, 0, 1]), curve(range(4), [0.5] * 4))
    assert values(found, "crossing") == pytest.approx(np.expm1(2.5))


@pytest.mark.parametrize(
    ("scores", "outcome"),
    [
        ([0.1, 0.2, 0.3], "ends_behind"),
        ([0.1, 0.9, 0.1], "ends_behind"),
        ([0.1, 0.4, 0.55], "ends_behind"),  # Ahead only where the other was not measured.
        ([0.6, 0.7, 0.8], "never_behind"),
    ],
)
def test_curves_that_do_not_cross_get_no_crossing(scores, outcome):
    found = crossing(curve([0, 1, 3], scores), curve([0, 1, 2], [0.5] * 3))
    assert values(found, outcome) == [1]
    assert values(found, "overtakes") == [0]
    assert "crossing" not in set(found["measure"])


def test_a_mean_crossing_is_given_only_if_every_seed_crosses():
    flat = curve([0, 10], *[[0.4, 0.4]] * 3)
    found = crossing_over_seeds(crossing(curve([0, 10], [0, 1], [0, 0.8], [0.1, 0.6]), flat))
    low, high = stats.t.interval(0.95, 2, loc=5, scale=stats.sem([4, 5, 6]))
    assert np.log1p([found[key] for key in ("low", "crossing", "high")]) == pytest.approx(
        [low, 5, high]
    )
    mixed = crossing_over_seeds(crossing(curve([0, 10], [0, 1], [0, 0.8], [0, 0.3]), flat))
    assert mixed == {"seeds": 3, "overtakes": 2, "never_behind": 0, "ends_behind": 1}


def test_curves_with_other_seeds_or_of_several_representations_are_refused():
    one, two = curve([0, 1], [0, 1]), curve([0, 1], [0, 1], [0, 1])
    with pytest.raises(InputError, match="Only one of the two curves"):
        crossing(one, two)
    with pytest.raises(InputError, match="one data set, representation"):
        crossing(pd.concat([one, one]), one)
