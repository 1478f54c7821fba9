"""The kinds of rule. Any that is not in `FOLDERS` publishes to `results/<name>/`."""

# The folder of the cache in which each rule keeps its entries.
FOLDERS = {
    "prepare": "datasets",
    "train": "models",
    "extract": "features",
    "fit_head": "heads",
    "attack": "attacks",
    "prepare_factors": "factors",
    "fetch_weights": "pretrained",
    "train_encoder": "encoders",
    "encode": "representations",
    "probe": "probes",
    "prepare_own": "own_datasets",
    "fetch_model": "fetched",
    "label_samples": "samples",
    "read_layers": "layers",
    "fit_layer_heads": "layer_heads",
    "measure": "measurements",
}
DATA_RULES = ("prepare", "prepare_factors", "prepare_own", "label_samples")
# What comes from outside the project, and is there before any training starts.
SOURCE_RULES = (*DATA_RULES, "fetch_weights")
TRAINING_RULES = ("train", "train_encoder")
# These wait for the sources too, since a fault in the data would waste them.
COSTLY_RULES = (*TRAINING_RULES, "read_layers")
