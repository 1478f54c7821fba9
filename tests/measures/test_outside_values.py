"""Every measure gives the values that code from outside this project gives.

No number here came from repdiff. Each list has the values of the source named above it, on cases
0, 1 and 2 of the inputs below. `RandomState` draws those, since NumPy keeps its stream fixed. A
package was run as installed. From a GitHub repository, the function's lines were copied and run.
"""

import numpy as np
import pytest

import repdiff
from repdiff.measures.registry import (
    MEASURES,
    NEED_LABELS,
    SCORE_OPTIONS,
    WITH_TRUTH,
    WITHOUT_TRUTH,
)

# The inputs are so small that several measures warn of it.
pytestmark = pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")

CASES = range(3)


def features(case):
    """Two related matrices with full rank and no ties. They get less alike from case to case."""
    (n, p, q), random = [(60, 6, 6), (80, 5, 8), (50, 4, 7)][case], np.random.RandomState(case)
    a = random.randn(n, p) @ (np.eye(p) + 0.3 * random.randn(p, p)) + 0.5 * random.randn(p)
    b = random.randn(n, q) * np.linspace(0.1, 2, q) * (1 + case) + 0.05 * random.randn(q)
    b[:, :p] += a
    b += 0.3 * b[:, :1]
    return a * np.geomspace(1, 0.05, p), b[:, ::-1] * np.geomspace(0.05, 0.6, q)


def task(case, classify):
    """Training and test rows of `features`, with three classes or a real target."""
    a, b = features(case)
    y = a[:, 0] + a[:, 1] + np.random.RandomState(case).randn(len(a)) / 2
    y = np.argsort(np.argsort(y)) * 3 // len(y) if classify else y
    return [(a[rows], b[rows], y[rows]) for rows in (slice(0, None, 2), slice(1, None, 2))]


def predictions(case):
    """The class probabilities of two models that are often right, and the true classes."""
    random, classes = np.random.RandomState(case), [2, 3, 10][case]
    y = random.randint(classes, size=200)
    logits = 2 * np.eye(classes)[y] + random.randn(200, classes)
    p, q = np.exp(logits), np.exp(logits + random.randn(200, classes))
    return p / p.sum(axis=1, keepdims=True), q / q.sum(axis=1, keepdims=True), y


def codes_and_factors(case):
    """Five codes, of which each mixes three discrete factors and noise."""
    random = np.random.RandomState(case)
    factors = random.randint([3, 5, 8], size=(500, 3))
    mixing = np.eye(3, 5) + 0.1 * (1 + case) * random.randn(3, 5)
    return factors @ mixing + 0.3 * random.randn(500, 5), factors


def importances(case):
    return np.random.RandomState(case).rand(3 + case, 3) ** 3


def loss_curve(case):
    """Training sizes, and a loss that falls unevenly with them."""
    sizes = 10 * 2 ** np.arange(8)
    return sizes, 2 / sizes ** (0.25 + 0.1 * case) + 0.1 * np.random.RandomState(case).rand(8)


WITHOUT_LABELS = {
    # ckatorch 1.0.3, cka_base.
    "cka": [0.9834479764, 0.7514704418, 0.5688987682],
    "cka_debiased": [0.9830696717, 0.7452064133, 0.5562484167],
    # badooki/CKA at e92150b, getest_all in ccn_submission/moment_utils.py, with NumPy for JAX.
    "cka_corrected": [14.12638393, 7.214176216, 18.50585322],
    # The cca_core of google/svcca, as similarity-repository 0.0.1 ships it. For svcca, after the
    # PCA of scikit-learn 1.9.1.
    "cca_mean": [0.7006925572, 0.6745391934, 0.551911371],
    "cca_r2": [0.5819282496, 0.5278088592, 0.3788579989],
    "svcca": [0.8511514387, 0.7753031851, 0.7955714621],
    # We know of no outside code for these two. They are the closed forms that follow from Theorem 1
    # of Feng et al. 2020, on the correlations σ from that cca_core: the largest 2(1 − σ)(1 + σ)²,
    # and 2 − Σσ²/p − Σσ²/q.
    "td_worst": [2.162898869, 2.350714003, 2.368139885],
    "td_mean": [0.8361435007, 1.142310604, 1.404651716],
    # cca_decomp and pwcca_dist of Ding et al. 2021 (js-d/sim_metric), from a public copy of them.
    "pwcca_distance": [0.1203560488, 0.1547676311, 0.2145975649],
    # scikit-learn 1.9.1: the variance-weighted r2_score of a LinearRegression.
    "linear_regression": [0.9467924481, 0.879212046, 0.8605003378],
    # The find_maximal_match of MeckyWu/subspace-match, as similarity-repository 0.0.1 ships it.
    "max_match": [0.5, 0.1538461538, 0.1818181818],
    # mklabunde/resi at 5553e1d, repsim/measures/procrustes.py. For permutation_shape, the columns
    # were centred first.
    "procrustes": [0.29326816, 0.7089743304, 0.9288815819],
    "angular_shape": [0.2943294143, 0.7247311191, 0.966006126],
    "procrustes_size_and_shape": [3.879929046, 7.589361686, 8.213867863],
    "permutation_shape": [0.3290472303, 0.7752986601, 1.021454588],
    "permutation_procrustes": [4.370651608, 8.105090739, 8.688705249],
    "aligned_cosine": [0.9159377046, 0.6709402464, 0.4967971996],
    # mklabunde/resi at f9403bd, in repsim/measures: gulp.py, eigenspace_overlap.py,
    # correlation_match.py, nearest_neighbor.py and statistics.py.
    "gulp": [5.016861004, 7.721911408, 7.969136009],
    "eigenspace_overlap": [0.5921428635, 0.336615965, 0.2224053888],
    "hard_correlation_match": [0.7267186191, 0.7489535586, 0.4989558409],
    "soft_correlation_match": [0.7267186191, 0.6333535591, 0.457071743],
    "jaccard": [0.5263135013, 0.270297078, 0.2828404911],
    "rank_similarity": [0.3505365469, 0.2361189895, 0.2249302697],
    "second_order_cosine": [0.7924372663, 0.5611089581, 0.4536831516],
    "magnitude_difference": [0.1367924494, 0.07676632768, 0.03734266726],
    "concentricity_difference": [0.07530521395, 0.0002277579136, 0.1609101659],
    "uniformity_difference": [0.2560306236, 1.526752289, 2.05377843],
    # ahwillia/netrep, LinearMetric(alpha=0.5): netrep/metrics/linear.py at 3059f54, and
    # netrep/utils.py at 016774f.
    "linear_shape": [0.3724743736, 0.7555674816, 0.9785341323],
    # minyoungg/platonic-rep at 488613a, metrics.py. The RBF kernels had the median distance as
    # their width, and no 1e-6 in the divisor. Neighbours were found among rows of length 1024.
    "cka_rbf": [0.9686949798, 0.7069443801, 0.5234977297],
    "mutual_knn": [0.6733333333, 0.40625, 0.42],
    "cknna": [0.6462492405, 0.41419403, 0.4401386366],
    # POT 0.9.7.post1: one minus emd2 of the columns' correlation distances.
    "soft_matching": [0.7267186191, 0.5038925212, 0.3506028059],
    # statsmodels 0.15.0, distance_correlation.
    "distance_correlation": [0.9871890381, 0.8611260821, 0.7706663197],
    # SciPy 1.17.1: spearmanr of the two pdist by correlation.
    "rsa": [0.9295271184, 0.6105237398, 0.4346921999],
    # IlyaTrofimov/RTD at 38b9239, rtd1 in rtd/barcodes.py, with barcodes from ripser 0.6.15.
    "rtd": [1.709218819, 7.38921807, 6.184371606],
}
BETWEEN_HEADS = {
    # Heads from scikit-learn 1.9.1: LogisticRegression(C=1) on centred features divided by the root
    # of their mean variance, and LinearRegression.
    "td_cls": [0.1666666667, 0.225, 0.36],
    "td_soft": [0.1005460075, 0.1647750574, 0.2718771806],
    "td_sq": [0.284791035, 0.1444315663, 0.2467586483],
}
BETWEEN_PREDICTIONS = {
    # scikit-learn 1.9.1: zero_one_loss, and cohen_kappa_score of who is right.
    "disagreement": [0.15, 0.25, 0.47],
    "error_consistency": [0.3802933278, 0.3491525424, 0.2991336513],
    # SciPy 1.17.1: the mean of entropy, and of jensenshannon squared.
    "kl": [0.1073221142, 0.198896654, 0.3697401641],
    "js": [0.02515793189, 0.04487383635, 0.08160460788],
    # backwardcompatibilityml 1.4.2: one minus its trust and its error compatibility, times the old
    # model's accuracy and its error rate.
    "negative_flip_rate": [0.1, 0.22, 0.295],
    "positive_flip_rate": [0.05, 0.02, 0.065],
    # statsmodels 0.15.0, mcnemar(exact=True).
    "mcnemar_p": [0.09873714671, 1.513832615e-09, 3.808597848e-08],
    # lm-sim 0.1.1, CAPA.
    "capa": [0.1672060409, 0.1685761142, 0.09717346552],
}
OF_CODES = {
    # disentanglement-lib 1.5, with 20 bins.
    "mig": [0.6590085969, 0.5190582467, 0.3343143987],
    "sap": [0.6849912694, 0.54826277, 0.27471205],
    "modularity": [0.9238462101, 0.8511064653, 0.7831651332],
    "irs": [0.648760423, 0.5647370604, 0.6189726895],
}
OF_IMPORTANCES = {
    # disentanglement-lib 1.5, dci.py.
    "disentanglement": [0.1605019257, 0.3409129055, 0.3831834395],
    "completeness": [0.1846766269, 0.4950837954, 0.2262307764],
}
OF_LOSS_CURVES = {
    # willwhitney/reprieve at 68f39ee, auc and sc in metrics.py. Epsilon is 0.45, or 0 for mdl.
    "mdl": [614.6949877, 318.1731758, 215.446888],
    "sdl": [58.37851066, 10.54715079, 3.752960998],
    "epsilon_sample_complexity": [640, 160, 40],
}


def close_to(values, tolerance=1e-8):
    return pytest.approx(values, rel=tolerance, abs=0)


def test_every_registered_measure_has_outside_values():
    assert set(WITHOUT_LABELS) == set(MEASURES)
    assert set(BETWEEN_HEADS) == set(NEED_LABELS)
    assert set(BETWEEN_PREDICTIONS) == {*WITHOUT_TRUTH, *WITH_TRUTH}
    assert set(OF_CODES) == set(SCORE_OPTIONS)


@pytest.mark.parametrize("name", WITHOUT_LABELS)
def test_a_measure_without_labels_gives_its_outside_values(name):
    found = [repdiff.compare(*features(case), [name])[name] for case in CASES]
    # ripser computes in float32.
    assert found == close_to(WITHOUT_LABELS[name], 1e-6 if name == "rtd" else 1e-8)


@pytest.mark.parametrize("name", BETWEEN_HEADS)
def test_a_transferred_discrepancy_is_that_of_heads_from_scikit_learn(name):
    kind = "regression" if name == "td_sq" else "classification"
    results = [repdiff.transfer(*task(case, kind == "classification"), kind) for case in CASES]
    # Two solvers of a logistic regression stop at slightly different points.
    assert [getattr(result, name) for result in results] == close_to(BETWEEN_HEADS[name], 1e-5)


@pytest.mark.parametrize("name", BETWEEN_PREDICTIONS)
def test_a_measure_between_predictions_gives_its_outside_values(name):
    found = [repdiff.compare_predictions(*predictions(case), [name])[name] for case in CASES]
    assert found == close_to(BETWEEN_PREDICTIONS[name])


@pytest.mark.parametrize("name", OF_CODES)
def test_a_disentanglement_score_gives_its_outside_values(name):
    found = [repdiff.disentanglement(*codes_and_factors(case), [name])[name] for case in CASES]
    assert found == close_to(OF_CODES[name])


def test_disentanglement_and_completeness_give_their_outside_values():
    disentanglement, completeness = zip(*(repdiff.dci(importances(c)) for c in CASES), strict=True)
    assert list(disentanglement) == close_to(OF_IMPORTANCES["disentanglement"])
    assert list(completeness) == close_to(OF_IMPORTANCES["completeness"])


@pytest.mark.parametrize("name", OF_LOSS_CURVES)
def test_a_summary_of_a_loss_data_curve_gives_its_outside_values(name):
    results = [repdiff.description_length(*loss_curve(case), epsilon=0.45) for case in CASES]
    assert [getattr(result, name) for result in results] == close_to(OF_LOSS_CURVES[name])


@pytest.mark.parametrize(
    ("capacities", "losses", "area"),
    [([0, 1, 2], [1, 0.5, 0], 1), ([0, 1, 2, 3], [1, 1, 1, 0], 2.5), ([1, 3], [0.6, 0.2], 0.4)],
)
def test_explicitness_follows_its_definition_on_areas_that_can_be_read_off(
    capacities, losses, area
):
    """No outside code was run for this score. The areas above the lowest loss are worked out from
    the definition in docs/probes.md, which divides them by a triangle under the baseline loss of 1.
    """
    triangle = (capacities[-1] - capacities[0]) / 2
    assert repdiff.explicitness(capacities, losses) == pytest.approx(1 - area / triangle)
