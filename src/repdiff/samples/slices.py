"""Turn a column about the samples into the slices by which results are broken down."""

import datetime

import numpy as np
import pandas as pd

from repdiff.errors import InputError
from repdiff.readers.cells import is_list
from repdiff.readers.source import FEW_VALUES


def categorise(name: str, values: np.ndarray) -> pd.Categorical:
    """Give each value a slice, or each quarter of a measurement. Missing values get one too."""
    if values.ndim != 1 or (values.dtype == object and any(map(is_list, values))):
        raise InputError(f"The slices {name!r} need one value for each sample. Give a column each.")
    missing = pd.isna(values)
    column = pd.Series(values[~missing]).infer_objects()
    distinct = column.nunique()
    if distinct > FEW_VALUES and (measured := _as_measurement(column, len(values))) is not None:
        known = _quarters(measured)
    elif distinct > max(FEW_VALUES, len(values) / 2):
        raise InputError(
            f"The slices {name!r} have {distinct:,} values for {len(values):,} samples. Name "
            "columns that many samples share, as in about.csv:site,camera."
        )
    else:
        known = pd.Categorical(column)
        known = known.rename_categories(pd.Index(list(map(_plain, known.categories)), object))
    codes, names = np.full(len(values), len(known.categories)), list(known.categories)
    codes[~missing] = known.codes
    if missing.any():
        names.append("(missing)" if "(none)" in names else "(none)")
    return pd.Categorical.from_codes(codes, pd.Index(names, object))


def _as_measurement(column: pd.Series, samples: int) -> pd.Series | None:
    """Return numbers or times, or None for text and for codes, which many samples share."""
    shared = column.nunique() <= samples / 10
    if column.dtype.kind in "iuf":
        return None if shared and (column == column.round()).all() else column
    if shared or column.dtype.kind in "mM":
        return None if shared else column
    if all(isinstance(cell, datetime.date) for cell in column):
        return pd.to_datetime(column)
    if not column.astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
        return None
    times = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    return None if times.hasnans else times.dt.tz_localize(None)


def _quarters(column: pd.Series) -> pd.Categorical:
    """Cut into quarters all but infinity, and the values that are too common to lie within one."""
    counts = column.value_counts()
    apart = [value for value in (-np.inf, np.inf) if column.dtype.kind == "f" and value in counts]
    left = len(column) - counts[apart].sum()
    for value, count in counts.drop(apart).items():
        if 5 * count < left:
            break
        apart.append(value)
        left -= count
    alone = column.isin(apart).to_numpy()
    names = np.empty(len(column), object)
    names[alone] = [str(_plain(value)) for value in column[alone]]
    if not alone.all():
        quarters = pd.qcut(column[~alone], 4, duplicates="drop")
        if column.dtype.kind in "mM":
            ends = column[~alone].groupby(quarters, observed=False).agg(["min", "max"])
            spans = [f"{_plain(first)} to {_plain(last)}" for first, last in ends.to_numpy(object)]
            quarters = quarters.cat.rename_categories(spans)
        else:
            # pandas lowers the first edge by a subtraction, which leaves a tail of digits.
            edges = [
                [float(f"{x:.14g}") for x in (q.left, q.right)] for q in quarters.cat.categories
            ]
            if len({low for low, _ in edges}) == len(edges):
                quarters = quarters.cat.rename_categories([f"({a}, {b}]" for a, b in edges])
        names[~alone] = quarters.astype(str)
    return pd.Categorical(names, pd.unique(names[np.argsort(column.to_numpy())]))


def _plain(value: object) -> object:
    """Show 3.0 as 3, and a day without its midnight."""
    if isinstance(value, datetime.date | datetime.timedelta):
        return str(value).removesuffix(" 00:00:00")
    return int(value) if isinstance(value, float) and value.is_integer() else value
