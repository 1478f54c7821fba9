"""The kinds of output by name. A new kind is a file in this package and a line here."""

from repdiff.outputs.classifier import ClassifierKind
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import OutputKind
from repdiff.outputs.language import LanguageKind
from repdiff.outputs.language_embedding import LanguageEmbeddingKind
from repdiff.outputs.language_generation import GenerationKind
from repdiff.outputs.multilabel import MultilabelKind
from repdiff.outputs.regression import RegressionKind
from repdiff.outputs.tagging import TaggingKind

KINDS: dict[str, type[OutputKind]] = {
    "classifier": ClassifierKind,
    "multilabel": MultilabelKind,
    "tagging": TaggingKind,
    "regression": RegressionKind,
    "language": LanguageKind,
    "embedding": EmbeddingKind,
}
# They go by the name of the kind that they extend, and the models decide whether they apply.
_VARIANTS: tuple[type[OutputKind], ...] = (GenerationKind, LanguageEmbeddingKind)


def list_measures() -> list[str]:
    """List every measure that some comparison can have."""
    return list({name: None for kind in (*KINDS.values(), *_VARIANTS) for name in kind.measures})


def name_of(kind: OutputKind) -> str:
    """Return the name under which a kind is registered, or else the nearest of its bases."""
    names = {registered: name for name, registered in KINDS.items()}
    return next(names[base] for base in type(kind).__mro__ if base in names)
