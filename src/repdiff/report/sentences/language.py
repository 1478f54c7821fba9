"""How well two language models predict their texts."""

from collections.abc import Iterator

import pandas as pd


def describe_perplexity(summary: pd.DataFrame) -> Iterator[str]:
    if "perplexity_old" in summary.index:
        old, new = summary.loc[["perplexity_old", "perplexity_new"], "value"]
        yield f"Perplexity goes from {old:,.2f} to {new:,.2f}."
