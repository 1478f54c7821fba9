"""The orderings that Feng et al. report for training recipes."""

from repdiff.pipeline.jobs.orderings import Ordering, Side


def _recipes(claim: str, lower: str, higher: str, measure: str = "td_cls") -> Ordering:
    below, above = ([Side(("cifar5",), recipe=name)] for name in (lower, higher))
    return Ordering(claim, below, above, measure)


ORDERINGS = [
    _recipes("Flipping lowers TD", "flip", "plain"),
    _recipes("Cropping lowers TD", "crop", "plain"),
    _recipes("Cropping lowers TD more than flipping does", "crop", "flip"),
    _recipes("Gaussian noise raises TD", "plain", "noise"),
    _recipes("A large rate with decay has lower TD than one without", "standard", "large_lr"),
    _recipes("A large rate with decay has lower TD than a small one", "standard", "small_lr"),
    _recipes("Adversarial training lowers TD", "adversarial", "standard"),
    _recipes("Adversarial training lowers accuracy", "adversarial", "standard", "accuracy"),
]
