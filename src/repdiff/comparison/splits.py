"""Duplicates of samples in a split into training and test rows that the user has made."""

from collections.abc import Sequence

import numpy as np

from repdiff.errors import InputError, warn
from repdiff.measures.duplicates import find_duplicates, groups_at
from repdiff.measures.heads import Groups
from repdiff.rows import Rows, concatenate

# Published test sets repeat up to a few percent of their training samples, and are used whole.
_LEAKED = 0.05


def group_duplicates(train: Sequence[Rows], test: Sequence[Rows]) -> tuple[Groups, Groups]:
    """Make groups of the duplicates on either side, and refuse a split that leaks.

    `train` and `test` have the rows of each input. A side without duplicates has no groups.
    """
    joined = [concatenate(a, b) for a, b in zip(train, test, strict=True) if a.width == b.width]
    if not joined or (duplicates := find_duplicates(joined)) is None:
        return None, None
    count = train[0].count
    groups = (
        groups_at(None, duplicates, slice(count)),
        groups_at(None, duplicates, slice(count, None)),
    )
    seen = duplicates[count:] < count
    # Where neither side has duplicates, or both have the same rows, the overlap was chosen.
    distinct = groups[0] is None and groups[1] is None
    if distinct or np.array_equal(duplicates[:count], duplicates[count:]) or not seen.any():
        return groups
    cause = f"{seen.sum():,} of the {len(seen):,} test rows are duplicates of training rows"
    if seen.mean() > _LEAKED:
        raise InputError(
            f"{cause}, so the heads would be scored on what they were fitted on. Keep those "
            "of a sample on one side. If these are different samples with equal features, say so "
            "with groups that have a number for each sample."
        )
    warn(f"{cause}. They count as test rows, as you gave them.")
    return groups
