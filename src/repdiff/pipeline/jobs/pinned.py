"""All the code that each costly rule can run, of which `cache.pins` holds the reviewed digest."""

from pathlib import Path

from repdiff.datasets.factors.registry import FACTOR_SETS
from repdiff.datasets.registry import SOURCES
from repdiff.models.architectures.registry import NETWORKS
from repdiff.pipeline.cache.code import digest_rule
from repdiff.pipeline.jobs.representations.registry import REPRESENTATIONS

# For each costly rule, the `module:function` behind each name that its settings can give.
REGISTRIES: dict[str, dict[str, str]] = {
    "prepare": {name: source.entry for name, source in SOURCES.items()},
    "prepare_factors": {name: known.entry for name, known in FACTOR_SETS.items()},
    "prepare_own": {
        "labelled": "repdiff.datasets.own_labelled:prepare",
        "factors": "repdiff.datasets.factors.own:prepare",
    },
    "train": NETWORKS,
    "train_encoder": {name: known.train for name, known in REPRESENTATIONS.items() if known.train},
}


def rule_digest(rule: str, scripts: Path) -> str:
    """Hash the rule's script in `scripts`, its registry, and all that these import."""
    return digest_rule(scripts / f"{rule}.py", REGISTRIES[rule])
