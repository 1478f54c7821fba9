"""Which of two classes a single column of scores stands for."""

from collections.abc import Sequence
from dataclasses import dataclass

from repdiff.errors import InputError
from repdiff.readers.class_names import plain_spelling, words_of

_OF_A_CLASS = {"p", "prob", "proba", "probs", "probability"}
# A model's only output may be numbered 0 as well.
_OF_EITHER = {"class", "label", "score", "pred", "predicted", "prediction"}
_NO_CLASS = _OF_A_CLASS | _OF_EITHER | {"logit", "output", "y", "old", "new", "before", "after"}
# By convention, the first and the second of two classes. False and True are spelt 0 and 1.
_PAIRS = (
    ("0", "1"),
    ("-1", "1"),
    ("no", "yes"),
    ("n", "y"),
    ("neg", "pos"),
    ("negative", "positive"),
)


@dataclass(frozen=True)
class SingleScore:
    """A side's only score, by the name of its column. That is empty if it has none."""

    name: str

    @property
    def subject(self) -> list[str]:
        """The words that may name its class, as cat does in prob_cat."""
        words = words_of(self.name)
        rest = [word for word in words if word not in _NO_CLASS]
        return rest if set(words) & _OF_A_CLASS or not "".join(rest).isdecimal() else []

    @property
    def claims_a_class(self) -> bool:
        return bool(self.subject and set(words_of(self.name)) & _OF_A_CLASS)

    def place_among(self, classes: Sequence[str]) -> int | None:
        """Find its class among two plainly spelt ones. The longest match counts."""
        words = self.subject
        for size in range(len(words), 0, -1):
            parts = (words[start : start + size] for start in range(len(words) - size + 1))
            spelt = {plain_spelling(" ".join(part)) for part in parts}
            # The 0 of fold_0 is no class.
            spelt = {x for x in spelt if size == len(words) or not x.lstrip("-").isdecimal()}
            if len(found := [at for at, name in enumerate(classes) if name in spelt]) == 1:
                return found[0]
        return None

    def is_first(self) -> bool:
        """Whether its name, such as prob_0 or p_negative, is that of the first of two classes."""
        words = set(words_of(self.name))
        if words - _NO_CLASS == {"0"} and words & _OF_EITHER and not words & _OF_A_CLASS:
            raise InputError(
                f"The column {self.name!r} may be the score of class 0, or a model's only output, "
                "which is that of class 1. Name it prob_0 or prob_1."
            )
        return " ".join(self.subject) in {first for first, _ in _PAIRS}


def conventional_order(classes: Sequence[str]) -> list[int] | None:
    """Return the numbers of two plainly spelt classes such as no and yes, or else None."""
    pair = next((pair for pair in _PAIRS if set(pair) == set(classes)), None)
    return None if pair is None else [pair.index(name) for name in classes]
