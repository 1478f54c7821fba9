"""Language models with unrelated vocabularies, whose predictions cannot be compared."""

import math
from typing import Any

import numpy as np

from repdiff.measures import intervals
from repdiff.measures.predictions import Terms
from repdiff.outputs.embedding import EmbeddingKind
from repdiff.outputs.kind import LEVEL, OutputMeasure, Summary

_BITS = OutputMeasure("bits that it needs for a byte of the texts", (0, math.inf), "lower")


class LanguageEmbeddingKind(EmbeddingKind):
    """It adds to their embeddings how well each predicts the same bytes of the texts."""

    measures = EmbeddingKind.measures | {
        "bits_per_byte_old": _BITS,
        "bits_per_byte_new": _BITS,
        "bits_per_byte_change": OutputMeasure("new minus old", (-math.inf, math.inf), "lower"),
    }

    def stream_terms(self, *outputs: Any) -> Terms:
        """Reduce one batch, whose outputs have the `TokenPredictions` of each text."""
        old, new = (np.array([text.loss for text in each]) / math.log(2) for each in outputs)
        sizes = np.array([text.pair.size for text in outputs[0]])
        return {"bits_old": old, "bits_new": new, "bits_change": new - old, "bytes": sizes}

    def summarise(self, terms: Terms, groups: np.ndarray | None) -> Summary:
        summary, sizes = super().summarise(terms, groups), terms["bytes"]
        units = np.arange(len(sizes)) if groups is None else groups
        for name in ("old", "new", "change"):
            bits = terms[f"bits_{name}"]
            summary[f"bits_per_byte_{name}"] = intervals.mean(bits, LEVEL, units, sizes)
        return summary
