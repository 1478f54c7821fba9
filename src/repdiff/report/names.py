"""How measures, columns and the things in rows are written for a reader."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

# As plain text, and as mathematics that both LaTeX and Matplotlib read.
_MATHS = {
    "index": ("r", "$r$"),
    "td_cls": ("TD_cls", r"$\mathrm{TD}_\mathrm{cls}$"),
    "td_soft": ("TD_soft", r"$\mathrm{TD}_\mathrm{soft}$"),
    "td_excess": ("TD_excess", r"$\mathrm{TD}_\mathrm{excess}$"),
    "td_sq": ("TD_sq", r"$\mathrm{TD}_\mathrm{sq}$"),
    "td_worst": ("TD_worst", r"$\mathrm{TD}_\mathrm{worst}$"),
    "td_mean": ("TD_mean", r"$\mathrm{TD}_\mathrm{mean}$"),
    "td_restricted": ("TD over S_r", "TD over $S_r$"),
    "sigma": ("σ_r", r"$\sigma_r$"),
    "d_cca": ("D_CCA", r"$D_\mathrm{CCA}$"),
    "d_cka": ("D_CKA", r"$D_\mathrm{CKA}$"),
    "cca_r2": ("CCA R²", "CCA $R^2$"),
    "r2": ("R²", "$R^2$"),
    "linear_r2": ("Linear R²", "Linear $R^2$"),
    "importance_r2": ("R²", "$R^2$"),
    "components_r2": ("R²", "$R^2$"),
}
_HEADINGS = {
    "a": "Model A",
    "b": "Model B",
    "cka": "CKA",
    "cka_debiased": "Debiased CKA",
    "td_floor": "TD floor",
    "own_negative_flip_rate": "Only A right",
    "own_positive_flip_rate": "Only B right",
    "own_mcnemar_p": "McNemar's p",
    "own_kl": "KL",
    "own_js": "JS",
    "own_error_consistency": "Error consistency",
    "own_capa": "CAPA",
    "clean_accuracy": "Own accuracy",
    "measure": "Measure",
    "test": "Test",
    "score": "Score",
    "value": "Value",
    "chance": "Chance",
    "td_per_error": "TD per error",
    "median_rank": "Median rank",
    "accuracy_test": "Accuracy",
    "outputs_js_test": "Outputs, JS",
    "outputs_disagreement_test": "Outputs, labels",
    "labels_test": "Random labels",
    "shortcut_test": "Shortcut",
    "noise_test": "Noise",
    "layers_test": "Layers",
    "cost": "Seconds",
    "attacked_accuracy": "Under attack",
    "dataset": "Data set",
    "closed_form_r2": "Closed form",
    "explicitness_index": "… over index",
    "scalar_linear": "Linear",
    "scalar_mlp": "MLP",
    "whiten_linear": "Linear, whitened",
    "whiten_mlp": "MLP, whitened",
    "jacobian_norm": "Largest Jacobian norm",
    "spectral_product": "Product of spectral norms",
    "leader": "Rival",
    "train_loss": "Training loss",
    "train_accuracy": "Training accuracy",
    "loss": "Training loss",
    "mig": "MIG",
    "sap": "SAP",
    "irs": "IRS",
    "mdl_share": "MDL share",
    "rounds_trained": "Rounds",
    "last_round_gain": "Last gain",
}
_WORDS = """
    model task layer recipe baseline accuracy own_accuracy own_disagreement test_loss test_accuracy
    representation factor probe width axis informativeness explicitness still_improving
    disentanglement completeness condition_number first_lead last_lead overtakes never_behind
    ends_behind crossing after before low high features size rank effective_rank components
    active_latents epoch step tensor shape layout pooling mask precision modularity luck
"""
_HEADINGS |= {word: word.replace("_", " ").capitalize() for word in _WORDS.split()}
_HEADINGS |= {
    f"{name}_{side}": f"{_HEADINGS[name]} {side.upper()}"
    for name in ("layer", "accuracy", "own_accuracy", "td_floor")
    for side in "ab"
}

_DATASETS = {
    **{f"cifar{classes}": f"Cifar-{classes}" for classes in (2, 5, 10)},
    **{f"digits{classes}": f"Digits-{classes}" for classes in (2, 5, 10)},
    "svhn": "SVHN",
    "shapes": "Shapes",
    "sprites": "Sprites",
    "dsprites": "dSprites",
    **{f"mpi3d_{kind}": f"MPI3D-{kind}" for kind in ("toy", "realistic", "real", "complex")},
}
_RECIPES = {
    **{name: name.capitalize() for name in ("plain", "flip", "crop", "standard", "noise")},
    "large_lr": "Large LR",
    "small_lr": "Small LR",
    "adversarial": "Adversarial",
}
_REPRESENTATIONS = {
    "noisy_labels": "Noisy labels",
    "uniform_mix": "Uniform mix",
    "random_mix": "Random mix",
    "raw": "Raw pixels",
    "conv_random": "Conv net, random",
    "conv_supervised": "Conv net, supervised",
    "resnet18_random": "ResNet-18, random",
    "resnet18_imagenet": "ResNet-18, ImageNet",
    "resnet18_supervised": "ResNet-18, supervised",
    "vae": "VAE",
    "beta_vae": "β-VAE",
}
_PROBES = {
    "mlp": "MLP",
    "least_squares": "least squares",
    "fourier": "Fourier",
    "dci_linear": "linear",
    "dci_forest": "forest",
}
_SCORES = {
    **{name: _HEADINGS[name] for name in ("mig", "sap", "modularity", "irs", "mdl_share")},
    **{
        f"{name}_dci_{probe}": f"{_HEADINGS[name]}, {probe}"
        for name in ("disentanglement", "completeness")
        for probe in ("linear", "forest")
    },
}
# By column, so that a user's model called "raw" does not become the pixels.
BUILT_IN = {
    **dict.fromkeys(("a", "b", "model", "task", "dataset"), _DATASETS),
    **dict.fromkeys(("recipe", "baseline"), _RECIPES),
    **dict.fromkeys(("representation", "leader"), _REPRESENTATIONS),
    "probe": _PROBES,
    "score": _SCORES,
}


@dataclass(frozen=True)
class Heading:
    """A column's heading, as plain `text` and perhaps as `maths`, which needs no escaping."""

    text: str
    maths: str | None = None


def heading(name: str) -> Heading:
    """Look up the heading of a measure or column. An unknown name is its own heading."""
    return Heading(*_MATHS[name]) if name in _MATHS else Heading(_HEADINGS.get(name, name))


def slugs(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a distinct one whose letters are safe in file names and LaTeX keys."""
    plain = {name: re.sub(r"[^A-Za-z0-9_]+", "-", name)[:64].strip("-") for name in names}
    counts = Counter(slug.lower() for slug in plain.values())
    return {
        name: slug
        if slug and counts[slug.lower()] == 1
        else f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("-")
        for name, slug in plain.items()
    }
