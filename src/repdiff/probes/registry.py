"""Every measurement on a probing problem, by name, and the settings that each one reads.

All are called as ``function(problem, seeds, settings, device)`` and return a tidy data frame.
Functions are named by strings, so that planning a run imports none of them.
"""

FAMILIES = {
    "linear": "repdiff.probes.networks:linear",
    "least_squares": "repdiff.probes.least_squares:least_squares",
    "mlp": "repdiff.probes.networks:mlp",
    "mlp_per_factor": "repdiff.probes.networks:mlp_per_factor",
    "fourier": "repdiff.probes.fourier:fourier",
    "forest": "repdiff.probes.forest:forest",
}

ANALYSES = {
    "dci_linear": "repdiff.probes.importance:dci_linear",
    "dci_forest": "repdiff.probes.importance:dci_forest",
    "compactness": "repdiff.probes.compactness:compactness",
    "disentanglement": "repdiff.probes.extra_scores:disentanglement",
    "data_curve": "repdiff.probes.extra_scores:data_curve",
    "trace": "repdiff.probes.trace:trace",
}
ENTRIES = FAMILIES | ANALYSES
# It runs the entry `family` for another target, and reads that family's settings.
SYMMETRIC = "repdiff.probes.symmetry:symmetric"

_TRAINING = (
    "scaling",
    "learning_rates",
    "batch_size",
    "steps",
    "epochs",
    "max_steps",
    "checks",
    "tolerance",
)
_TREES = ("trees", "depths", "split_features", "forest_rows")

READS = {
    "linear": (*_TRAINING, "jacobian_rows"),
    "least_squares": ("ridges",),
    "mlp": (*_TRAINING, "jacobian_rows", "width_multipliers"),
    "mlp_per_factor": (*_TRAINING, "jacobian_rows", "width_multipliers"),
    "fourier": (*_TRAINING, "fourier_features", "bandwidths"),
    "forest": _TREES,
    "dci_linear": ("ridges",),
    "dci_forest": _TREES,
    "compactness": ("r2_kept",),
    "disentanglement": ("disentanglement_rows",),
    "data_curve": ("scaling", "data_rows", "data_bins"),
    "trace": ("learning_rates", "batch_size", "trace_steps", "trace_multiplier", "trace_points"),
}
