"""The orderings that Feng et al. report for models that were trained on different data."""

from repdiff.pipeline.jobs.orderings import Ordering, Side

_CIFARS = [Side(("cifar2", "cifar5")), Side(("cifar2", "cifar10")), Side(("cifar5", "cifar10"))]
_SVHN = [Side((name, "svhn")) for name in ("cifar2", "cifar5", "cifar10")]
_AMONG = "is lower among the Cifar models than against SVHN"
ORDERINGS = [
    Ordering(f"TD {_AMONG} (there, below 0.5 and above 0.8)", _CIFARS, _SVHN),
    Ordering(f"The CCA distance {_AMONG}", _CIFARS, _SVHN, "d_cca"),
    Ordering(f"The CKA distance {_AMONG}", _CIFARS, _SVHN, "d_cka"),
]
