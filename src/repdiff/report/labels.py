"""The measures between an old model and a new one, in plain words."""

import math

MEANINGS = {
    "disagreement": "share of decisions that changed",
    "kl": "KL(old ‖ new) of the probabilities, in nats",
    "js": "their Jensen–Shannon divergence, in nats",
    "mutual_knn": "share of the 10 nearest neighbours that stay",
    "cka_debiased": "similarity of the two geometries",
    "cosine": "mean cosine of a sample's two embeddings",
    "td_cls": "share on which refitted heads disagree",
    "td_excess": "the part of that beyond the luck of training rows",
    "td_kept": "share that changes if the old head is kept",
    "td_aligned": "the same, after a linear map",
    "accuracy_old": "share that the old one gets right",
    "accuracy_new": "share that the new one gets right",
    "accuracy_change": "new minus old",
    "negative_flip_rate": "share that was right and is now wrong",
    "positive_flip_rate": "share that was wrong and is now right",
    "mcnemar_p": "p-value of both being equally accurate",
    "error_consistency": "how far their errors coincide, beyond chance",
    "perplexity_old": "lower is better",
    "perplexity_new": "lower is better",
}


def number(value: float) -> str:
    """Nothing for a value that is missing."""
    if math.isnan(value):
        return ""
    return f"{value:z.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"
