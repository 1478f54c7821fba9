"""The check that no file of the study could follow either of two orders of its samples.

Each job opens only its own files, so that editing one reruns little. Only the plan sees them all.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

from repdiff.errors import InputError, error_context
from repdiff.pipeline.jobs.samples import open_features
from repdiff.readers.opening import open_unchecked
from repdiff.readers.source import Source
from repdiff.samples.join import SampleIndex, require_one_order, require_outputs_in_order
from repdiff.samples.opening import PathKind, open_dataset


def check_row_order(
    inputs: tuple[str, PathKind] | None,
    features: Sequence[str],
    columns: Sequence[str],
    layers: Sequence[str] | None,
) -> bool:
    """Refuse a file without ids if two others list the samples in different orders.

    Otherwise return True, which the plan stores so that it need not open these files again.

    Args:
        inputs: the path and the kind of the models' inputs, unless they are no file of the user's.
        features, columns: the paths of the files of features, and of those of labels and groups.
        layers: names that may be arrays of the files of features.
    """
    with warnings.catch_warnings(action="ignore"), error_context("compare"):
        outputs = list(_open_features(features, layers))
        about = list(_open_columns(columns))
        if inputs is None:
            require_one_order([*outputs, *about])
        else:
            data = open_dataset(*inputs)
            require_outputs_in_order(data.index, data.listed, outputs, about)
    return True


def _open_features(paths: Sequence[str], layers: Sequence[str] | None) -> Iterator[SampleIndex]:
    """What is wrong with a file itself is for the job that reads it to say."""
    for path in paths:
        with suppress(InputError):
            yield SampleIndex.of(open_features(path, layers))


def _open_columns(paths: Sequence[str]) -> Iterator[Source]:
    for path in paths:
        with suppress(InputError):
            yield open_unchecked(path, path, "labels", None)
