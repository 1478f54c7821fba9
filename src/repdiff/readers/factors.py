"""What the factors of a probing problem may be called, and which of them may be classes."""

from collections.abc import Sequence

from repdiff.errors import InputError, suggest

MEAN = "mean"


def check_names(owner: str, names: Sequence[str], categorical: Sequence[str]) -> None:
    """Refuse repeated or reserved names of factors, and `categorical` ones that do not exist."""
    if not names or len(set(names)) < len(names) or MEAN in names:
        raise InputError(
            f"The columns of {owner} are named {list(names)}. Give each its own name, and none the "
            f"name {MEAN!r}, which stands for their average."
        )
    for name in (name for name in categorical if name not in names):
        raise InputError(
            f"categorical: no factor is named {name!r} in {owner}. {suggest(name, names)}"
        )


def check_classes(owner: str, name: str, classes: int, rows: int) -> None:
    """Refuse a categorical factor with so many values that they cannot be classes."""
    if 2 * classes > rows:
        raise InputError(
            f"The factor {name!r} of {owner} takes {classes} values on {rows} rows, so they are "
            "not classes. Drop it if it is text, or else leave it out of categorical."
        )
