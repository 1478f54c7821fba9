"""Compare models by what they predict, or by what linear heads on their features predict."""

from collections.abc import Mapping, Sequence
from typing import Any

from repdiff.comparison.predictions import compare_probabilities
from repdiff.comparison.similarity import check_rank_tol, resolve_settings
from repdiff.comparison.tasks import check_triples, open_splits
from repdiff.comparison.transfers import Transfer, measure_transfer
from repdiff.measures.heads import Head
from repdiff.measures.registry import WITH_TRUTH, WITHOUT_TRUTH, resolve_prediction_options
from repdiff.measures.sweep import Settings
from repdiff.samples.join import ReadOptions


def transfer(
    train: Sequence[Any],
    test: Sequence[Any],
    task: str = "classification",
    *,
    C: float | str = 1.0,
    ridge: float | str = 0.0,
    scaling: str = "scalar",
    floor: bool = False,
    groups: Sequence[Any] | None = None,
    pool: str | Mapping[str, str] = "mean",
    mask: Sequence[Any] | None = None,
    rank_tol: float | None = None,
    seed: int = 0,
) -> Transfer:
    """Fit a linear head on each of two representations, and compare their test predictions.

    Args:
        train, test: each (a, b, y), with a and b as in `compare`. y holds labels of any type, or
            targets of shape (n,) or (n, k), in the order of a's rows unless it has ids of its
            own. For several tasks, y maps the name of each to its labels. Rows whose label is
            missing, or −1 or −100 among classes from 0, are not fitted or scored, with a warning.
        task: "classification", "regression" or "multilabel". The last, with several labels for
            each sample, is also recognised from a matrix of 0 and 1, or lists of unequal length.
        C: the inverse penalty of the logistic heads, or "auto" to choose each on validation rows.
        ridge: the penalty of regression heads, or "auto" to choose each by cross-validation.
        scaling: "scalar" divides the centred features by one number; "whiten" whitens them.
        floor: also measure the TD that comes from the choice of training rows alone, and with it
            `td_excess` and `td_aligned`.
        groups: (training groups, test groups), each naming every row's patient, video or the
            like. Each group then stays whole in the floor's halves and in choosing a penalty.
        pool, rank_tol: as in `compare`.
        mask: (training mask, test mask), each as in `compare`.
        seed: draws the validation rows and the halves of the floor.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(400, 5))
        >>> rows = (x, -2 * x, x[:, 0] > 0)
        >>> transfer(train=rows, test=rows).td_cls
        0.0
    """
    check_triples(train, test)
    head = Head(task, C, scaling, check_rank_tol(rank_tol), ReadOptions(seed=seed).seed, ridge)
    return measure_transfer(*open_splits(train, test, head, pool, mask, groups=groups), head, floor)


def compare_predictions(
    p: Any,
    q: Any,
    y: Any = None,
    measures: str | Sequence[str] | None = None,
    options: Settings | None = None,
    *,
    scores: str | None = None,
) -> dict[str, float]:
    """Measure how the class probabilities of an old model, p, differ from those of a new one, q.

    Args:
        p, q: of shape (n, classes), in any form that `compare` takes. Rows must sum to 1, or
            to 100 or 255 for percent or bytes.
        y: the true class of each row, as the number or the name of its column.
        measures: by default disagreement, kl and js, and with y also negative_flip_rate,
            positive_flip_rate, mcnemar_p, error_consistency and capa. See docs/measures.md.
        options: settings by measure, such as ``{"capa": {"probabilities": False}}``.
        scores: "logits" to accept logits, or "probabilities" to rescale rows of any sum.

    Example:
        >>> p, q = [[0.9, 0.1], [0.6, 0.4]], [[0.8, 0.2], [0.3, 0.7]]
        >>> compare_predictions(p, q, [0, 0], ["disagreement", "negative_flip_rate"])
        {'disagreement': 0.5, 'negative_flip_rate': 0.5}
    """
    if measures is None:
        measures = [*WITHOUT_TRUTH, *(() if y is None else WITH_TRUTH)]
    settings = resolve_settings(measures, options, resolve=resolve_prediction_options)
    return compare_probabilities(p, q, y, settings, scores)
