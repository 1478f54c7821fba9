"""The orderings that Feng et al. report for two seeds of one model."""

from repdiff.pipeline.jobs.orderings import Ordering, Side


def _seeds(model: str, *tasks: str) -> list[Side]:
    return [Side((model,), task) for task in tasks]


ORDERINGS = [
    Ordering(
        "On Cifar-10, Cifar-5 seeds differ less than Cifar-2 seeds (there, 21.39 and 37.45 %)",
        _seeds("cifar5", "cifar10"),
        _seeds("cifar2", "cifar10"),
    ),
    Ordering(
        "Cifar-5 seeds disagree less on Cifar-5 and Cifar-2 than on Cifar-10",
        _seeds("cifar5", "cifar5", "cifar2"),
        _seeds("cifar5", "cifar10"),
    ),
    Ordering(
        "Cifar-2 seeds disagree less on Cifar-2 than on Cifar-5 and Cifar-10",
        _seeds("cifar2", "cifar2"),
        _seeds("cifar2", "cifar5", "cifar10"),
    ),
]
