"""The measurements of the spectrum study."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from repdiff.comparison.similarity import measure_spectrum
from repdiff.samples.join import ReadOptions


def measure_spectra(
    cache: Path, pairs: Sequence[tuple[str, str, int, int]], features: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """σ and TD over S_r at each `index`, counted from 1, and their summaries without an index."""
    rows: list[tuple] = []
    for a, b, i, j in pairs:
        x, y = (cache / entry / "test.zarr" for entry in (features[a][i], features[b][j]))
        found = measure_spectrum(x, y, ReadOptions())
        for measure in ("sigma", "td_restricted"):
            values = enumerate(getattr(found, measure), start=1)
            rows += [(a, b, i, j, "", measure, index, value) for index, value in values]
        for measure in ("td_worst", "td_mean", "rank_a", "rank_b"):
            rows.append((a, b, i, j, "", measure, None, getattr(found, measure)))
    columns = ["a", "b", "seed_a", "seed_b", "task", "measure", "index", "value"]
    return pd.DataFrame(rows, columns=columns).astype({"index": "Int64"})
