"""Whether a language model got better or worse, and what it was scored on."""

import math
from collections.abc import Collection, Iterator

import pandas as pd

from repdiff.comparison.result import Comparison
from repdiff.report.numbers import format_number, format_percent, format_share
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
    "spare_rows": (
        "The models give {:,} and {:,} logits, so predictions are compared over the {:,} tokens "
        "that both have."
    ),
    "lost_characters": (
        "The {} model's tokenizer loses characters of {:,} samples, first of sample {}, which "
        "makes them easier for it to predict."
    ),
    "no_bits": "So bits per byte cannot be compared. To get them, leave those samples out.",
    "tokens_differ": (
        "The tokenizers or chat templates differ: {:,} of {:,} samples become other tokens. Each "
        "model reads its own."
    ),
    "chat_turns": "Only the assistant's turns are scored.",
    "shared_prefix": "All texts begin with the same tokens, so that prefix is not scored.",
    "windows": "Texts that exceed the context ({:,} of them) are read in windows of {:,} tokens.",
    "generated": "The measures are those of the old model's greedy answers, of up to {:,} tokens.",
    "borrowed_generation": "{} has no generation settings, and follows those of {}.",
    "cache_left_out": (
        "Not tested: the cache of {} disagrees with its whole pass, so it wrote without one."
    ),
    "settings_left_out": "The models differ in generation settings that were left out: {}.",
    "labels_left_out": "The batches' labels are not used, since the models write their answers.",
    "answers_left_out": "Where a chat ends with the assistant's turn, the prompt leaves that out.",
    "short_answers": "Some answers ({:,}) must stop earlier, to fit the context of {:,} tokens.",
}


def judges_language(summary: pd.DataFrame) -> bool:
    """Whether `describe_language` says if the new model is better or worse."""
    return not summary.index.intersection(["perplexity_old", "bits_per_byte_change"]).empty


def describe_unshared(found: Comparison) -> list[str]:
    """Say how much changed, if a top token was ever one that the models do not share."""
    if not found.summary["value"].get("unshared"):
        return []
    name, changed, total, rate = found.decisions
    share = format_share(*found.summary.loc["unshared"])
    lead = f"In {share} of the {total:,} {name}, a model chooses a token that the other lacks."
    if not changed:
        return [lead]
    among = format_share(rate.value, rate.low, rate.high)
    return [lead, f"Among the tokens that both have, {changed:,} changed: {among}."]


def describe_language(found: Comparison) -> Iterator[str]:
    summary = found.summary
    if "diverged" in summary.index:
        yield from _describe_answers(found)
    elif "perplexity_old" in summary.index:
        yield from _describe_perplexity(summary, _first_subjects(found, "lost_characters"))
    elif "bits_per_byte_change" in summary.index:
        old, new = summary.loc[["bits_per_byte_old", "bits_per_byte_new"], "value"]
        change, low, high = summary.loc["bits_per_byte_change"]
        yield (
            f"The new model {_judge(change, low, high)}: it needs {new:.4f} bits for a byte of the "
            f"texts, and the old one {old:.4f} (a change of {change:+.4f}, 95 % interval "
            f"{low:+.4f} to {high:+.4f})."
        )


def _first_subjects(found: Comparison, topic: str) -> list[str]:
    return [note.subjects[0] for note in found.notes if note.topic == topic]


def _describe_answers(found: Comparison) -> Iterator[str]:
    (share, low, high), samples = found.summary.loc["diverged"], found.data.samples
    if not share:
        left_out = "".join(
            f", but only without the settings in which they differ ({names})"
            for names in _first_subjects(found, "settings_left_out")
        )
        yield f"All {samples:,} prompts get the same answer from both models{left_out}."
        return
    yield (
        f"{round(share * samples):,} of {samples:,} prompts get another answer from the new model: "
        f"{format_share(share, low, high)}."
    )
    yield "Without reference answers, they cannot be called better or worse."


def _describe_perplexity(summary: pd.DataFrame, lossy: Collection[str]) -> Iterator[str]:
    """A side is `lossy` if its tokenizer loses characters, which lowers its perplexity."""
    values = summary["value"]
    if "perplexity_ratio" in values and abs(values["perplexity_ratio"] - 1) > ROUNDING:
        ratio, low, high = summary.loc["perplexity_ratio"]
        # Enough digits to show on which side of 1 it lies.
        digits = max(3, 1 - math.floor(math.log10(min(1, abs(ratio - 1)))))
        interval = f" (95 % interval {_format(low, digits)} to {_format(high, digits)})"
        judgement = _judge(ratio - 1, low - 1, high - 1)
        if (favoured := "new" if ratio < 1 else "old") in lossy:
            judgement = f"cannot be judged, since the {favoured} tokenizer loses characters"
        yield (
            f"The new model {judgement}: its perplexity is {_format(ratio, digits)} times the old "
            f"one's{interval if math.isfinite(low) else ''}."
        )
    old, new = (_format(values[name], 2) for name in ("perplexity_old", "perplexity_new"))
    before, after = map(format_percent, values[["accuracy_old", "accuracy_new"]])
    yield f"Perplexity goes from {old} to {new}, and accuracy from {before} to {after}."
    if values["next_disagreement"]:
        share = format_share(*summary.loc["next_disagreement"])
        yield f"After the last token of a text, the prediction changed in {share}."


def _format(value: float, digits: int) -> str:
    return f"{value:,.{digits}f}" if 1e-3 <= value < 1e6 else format_number(value)


def _judge(change: float, low: float, high: float) -> str:
    """Judge a change in a loss by its interval. Rounding can be significant, and is no change."""
    if abs(change) > ROUNDING and (low > 0 or high < 0 or math.isinf(change)):
        return f"is {'worse' if change > 0 else 'better'}, beyond chance"
    return "is not better or worse beyond chance"
