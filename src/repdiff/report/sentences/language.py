"""Whether a language model got better or worse, and what it was scored on."""

import math
from collections.abc import Iterator

import pandas as pd

from repdiff.report.numbers import format_percent, format_share
from repdiff.rows import ROUNDING

LANGUAGE_NOTES = {
    "vocabularies_differ": (
        "The vocabularies differ, so the models are compared as embeddings of each text."
    ),
    "first_window": "The embedding of a long text is that of its first window.",
    "added_tokens": (
        "The {} model's tokenizer has more tokens ({:,}), so predictions are compared over the "
        "{:,} that both have."
    ),
    "tokens_differ": (
        "The tokenizers or chat templates differ: {:,} of {:,} samples become other tokens. Each "
        "model reads its own."
    ),
    "chat_turns": "Only the assistant's turns are scored.",
    "shared_prefix": "All texts begin with the same tokens, so that prefix is not scored.",
    "windows": "Texts that exceed the context ({:,} of them) are read in windows of {:,} tokens.",
    "generated": "The measures are those of the old model's greedy answers, of up to {:,} tokens.",
    "borrowed_generation": "{} has no generation settings, and follows those of {}.",
    "answers_left_out": "Where a chat ends with the assistant's turn, the prompt leaves that out.",
    "short_answers": "Some answers ({:,}) must stop earlier, to fit the context of {:,} tokens.",
}


def judges_language(summary: pd.DataFrame) -> bool:
    """Whether `describe_language` says if the new model is better or worse."""
    return not summary.index.intersection(["perplexity_old", "bits_per_byte_change"]).empty


def describe_language(summary: pd.DataFrame, samples: int) -> Iterator[str]:
    if "diverged" in summary.index:
        yield from _describe_answers(summary, samples)
    elif "perplexity_old" in summary.index:
        yield from _describe_perplexity(summary)
    elif "bits_per_byte_change" in summary.index:
        old, new = summary.loc[["bits_per_byte_old", "bits_per_byte_new"], "value"]
        change, low, high = summary.loc["bits_per_byte_change"]
        yield (
            f"The new model {_judge(change, low, high)}: it needs {new:.4f} bits for a byte of the "
            f"texts, and the old one {old:.4f} (a change of {change:+.4f}, 95 % interval "
            f"{low:+.4f} to {high:+.4f})."
        )


def _describe_answers(summary: pd.DataFrame, samples: int) -> Iterator[str]:
    share, low, high = summary.loc["diverged"]
    if not share:
        yield f"All {samples:,} prompts get the same answer from both models."
        return
    yield (
        f"{round(share * samples):,} of {samples:,} prompts get another answer from the new model: "
        f"{format_share(share, low, high)}."
    )
    yield "Without reference answers, they cannot be called better or worse."


def _describe_perplexity(summary: pd.DataFrame) -> Iterator[str]:
    values = summary["value"]
    if "perplexity_ratio" in values and abs(values["perplexity_ratio"] - 1) > ROUNDING:
        ratio, low, high = summary.loc["perplexity_ratio"]
        # Enough digits to show on which side of 1 it lies.
        digits = max(3, 1 - math.floor(math.log10(min(1, abs(ratio - 1)))))
        interval = f" (95 % interval {low:,.{digits}f} to {high:,.{digits}f})"
        yield (
            f"The new model {_judge(ratio - 1, low - 1, high - 1)}: its perplexity is "
            f"{ratio:,.{digits}f} times the old one's{interval if math.isfinite(low) else ''}."
        )
    old, new = values[["perplexity_old", "perplexity_new"]]
    before, after = map(format_percent, values[["accuracy_old", "accuracy_new"]])
    yield f"Perplexity goes from {old:,.2f} to {new:,.2f}, and accuracy from {before} to {after}."
    if values["next_disagreement"]:
        share = format_share(*summary.loc["next_disagreement"])
        yield f"After the last token of a text, the prediction changed in {share}."


def _judge(change: float, low: float, high: float) -> str:
    """Judge a change in a loss by its interval. Rounding can be significant, and is no change."""
    if abs(change) > ROUNDING and (low > 0 or high < 0 or math.isinf(change)):
        return f"is {'worse' if change > 0 else 'better'}, beyond chance"
    return "is not better or worse beyond chance"
