"""Every measure that needs no labels: where it lives, what it promises, and its options.

The workflow reads this while it plans, so it imports nothing heavy.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from repdiff.errors import InputError, check_choice, suggest

# What may be done to the columns of either input alone. `invariances` names those that never
# change a measure's value, at its default options.
TRANSFORMATIONS = ("permutation", "rotation", "scale", "shift", "column scales", "linear")


@dataclass(frozen=True)
class Option:
    """A setting of a measure. `parse` returns a value as plain JSON, or raises ValueError."""

    default: Any
    allowed: str
    parse: Callable[[Any], Any]
    # An option with a single value only names a convention, and is no argument of the measure.
    varies: bool = True

    def checked(self, given: Any, what: str) -> Any:
        """Parse a value, or refuse it with a message that calls the option `what`."""
        try:
            return self.parse(given)
        except (TypeError, ValueError):
            raise InputError(f"{what} must be {self.allowed}, not {given!r}.") from None


@dataclass(frozen=True)
class Measure:
    """A function of two representations, and the facts about it that the manual lists.

    `cost` is "moments" for the pass that such measures share, "rows" for passes of its own, and
    "row pairs" for time that grows as n². `inflated` measures find pure noise alike unless there
    are many more samples than features.
    """

    entry: str
    direction: Literal["similarity", "distance"]
    bounds: tuple[float, float]
    invariances: frozenset[str]
    cost: Literal["moments", "rows", "row pairs"]
    paper: str
    options: Mapping[str, Option] = field(default_factory=dict)
    symmetric: bool = True
    inflated: bool = False
    # The fields that differ when an option has a certain value.
    variants: Mapping[tuple[str, Any], Mapping[str, Any]] = field(default_factory=dict)
    # A registered measure's own function of two arrays, and the `own.Contract` that it showed.
    function: Callable[..., Any] | None = None
    contract: Any = None

    def row_limit(self, options: Mapping[str, Any]) -> int:
        """Return the default of `max_rows`.

        Ranks need all pairs in memory; the rest only take time.
        """
        return 5_000 if options.get("outer") == "spearman" else 50_000


def _number(default: float | None, allowed: str, holds: Callable[[float], bool]) -> Option:
    def parse(given: Any) -> float | None:
        if given is None and default is None:
            return None
        if isinstance(given, bool) or not (math.isfinite(float(given)) and holds(float(given))):
            raise ValueError
        return float(given)

    return Option(default, allowed, parse)


def _count(default: int | None, least: int = 1) -> Option:
    whole = _number(default, "", lambda x: x >= least and x.is_integer()).parse
    return Option(
        default,
        f"a whole number from {least}",
        lambda given: None if (value := whole(given)) is None else int(value),
    )


def _choice(*choices: str) -> Option:
    allowed = " or ".join(f'"{choice}"' for choice in choices)
    return Option(choices[0], allowed, lambda x: choices[choices.index(x)], len(choices) > 1)


def _flag(default: bool) -> Option:
    return Option(default, "true or false", lambda x: bool(("false", "true").index(str(x).lower())))


def _only(value: bool) -> Option:
    return Option(value, str(value).lower(), lambda x: [value][[value].index(x)], varies=False)


def _positive(default: float | None) -> Option:
    return _number(default, "a positive number", lambda x: x > 0)


def _share(default: float) -> Option:
    return _number(default, "a number from 0 to 1", lambda x: 0 <= x <= 1)


_ZERO_OR_MORE = _number(0.0, "a number from 0", lambda x: x >= 0)
_SIDE = _choice("first input", "second input")
_RANK = {"rank_tol": _number(None, "a number from 0 to below 1", lambda x: 0 <= x < 1)}
_ROWS = {"max_rows": _count(None, 2)}
_K = {"k": _count(10), "seed": _count(0, 0), **_ROWS}
_NEIGHBOURS = {**_K, "neighbours": _choice("cosine", "euclidean")}
_SHAPE = {
    "center_columns": _flag(True),
    "zero_pad": _flag(True),
    "score_method": _choice("angular", "euclidean"),
}
_ROWS_OR_ALL = Option(
    500, 'a whole number from 4, or "all"', lambda x: x if x == "all" else _count(500, 4).parse(x)
)

_AFFINE = frozenset(TRANSFORMATIONS)
_ORTHOGONAL = frozenset({"permutation", "rotation"})
_ANGLES = _ORTHOGONAL | {"scale"}
_RIGID = _ORTHOGONAL | {"shift"}
_SIMILAR = _ANGLES | _RIGID
_UNITS = frozenset({"permutation", "scale", "shift"})
_UNIT, _SIGNED, _OPEN, _RIGHT_ANGLE = (0, 1), (-1, 1), (0, math.inf), (0, math.pi / 2)
_ANY = (-math.inf, math.inf)
_EUCLIDEAN = {("score_method", "euclidean"): {"bounds": _OPEN}}


def _measure(entry: str, *facts: Any, **more: Any) -> tuple[str, Measure]:
    return entry.split(":")[1], Measure(f"repdiff.measures.{entry}", *facts, **more)


# fmt: off
MEASURES: dict[str, Measure] = dict([
    _measure("spectrum:td_worst", "distance", (0, 64 / 27), _AFFINE, "moments",
             "Feng et al. 2020", _RANK, inflated=True),
    _measure("spectrum:td_mean", "distance", (0, 2), _AFFINE, "moments",
             "Feng et al. 2020", _RANK, inflated=True),
    _measure("cka:cka", "similarity", _UNIT, _SIMILAR, "moments",
             "Kornblith et al. 2019", inflated=True),
    _measure("cka:cka_debiased", "similarity", _SIGNED, _SIMILAR, "moments",
             "Song et al. 2012", {"kernel": _choice("linear")}),
    _measure("cka:cka_corrected", "similarity", _ANY, _UNITS, "moments",
             "Chun et al. 2025", {"shared_columns": _only(False)}),
    _measure("cca:cca_mean", "similarity", _UNIT, _AFFINE, "moments",
             "Raghu et al. 2017", _RANK, inflated=True),
    _measure("cca:cca_r2", "similarity", _UNIT, _AFFINE, "moments",
             "Kornblith et al. 2019", _RANK, inflated=True),
    _measure("cca:svcca", "similarity", _UNIT, _SIMILAR, "moments", "Raghu et al. 2017",
             {"variance_kept": _number(0.99, "a number above 0, up to 1", lambda x: 0 < x <= 1),
              "epsilon": _ZERO_OR_MORE, "cut": _choice("variance", "singular values")},
             inflated=True),
    _measure("cca:pwcca_distance", "distance", _UNIT, _UNITS, "moments", "Morcos et al. 2018",
             {"weights_from": _SIDE, **_RANK}, symmetric=False, inflated=True),
    _measure("cca:linear_regression", "similarity", _UNIT, _SIMILAR, "moments",
             "Kornblith et al. 2019", {"target": _SIDE, **_RANK}, symmetric=False, inflated=True),
    _measure("cca:gulp", "distance", _OPEN, _AFFINE, "moments", "Boix-Adserà et al. 2022",
             {"lambda": _ZERO_OR_MORE, "squared": _flag(True), **_RANK}, inflated=True),
    _measure("cca:eigenspace_overlap", "similarity", _UNIT, _AFFINE - {"shift"}, "rows",
             "May et al. 2019", {"divisor": _choice("columns", "rank"), **_RANK}, inflated=True),
    _measure("shapes:procrustes", "distance", (0, 2), _SIMILAR, "moments",
             "Ding et al. 2021", {"squared": _flag(False)}, inflated=True),
    _measure("shapes:angular_shape", "distance", _RIGHT_ANGLE, _SIMILAR, "moments",
             "Williams et al. 2021", inflated=True),
    _measure("shapes:procrustes_size_and_shape", "distance", _OPEN, _RIGID, "moments",
             "Williams et al. 2021", inflated=True),
    _measure("shapes:linear_shape", "distance", _RIGHT_ANGLE, _RIGID, "moments",
             "Williams et al. 2021", {"alpha": _share(0.5), **_SHAPE, **_RANK}, inflated=True,
             variants=_EUCLIDEAN),
    _measure("shapes:permutation_shape", "distance", (0, math.pi), _UNITS, "moments",
             "Williams et al. 2021", _SHAPE, variants=_EUCLIDEAN),
    _measure("shapes:permutation_procrustes", "distance", _OPEN, frozenset({"permutation"}),
             "rows", "Williams et al. 2021"),
    _measure("shapes:aligned_cosine", "similarity", _SIGNED, _ANGLES, "rows",
             "Hamilton et al. 2016", inflated=True),
    _measure("shapes:hard_correlation_match", "similarity", _SIGNED,
             _UNITS | {"column scales"}, "moments", "Li et al. 2016"),
    _measure("shapes:soft_correlation_match", "similarity", _SIGNED,
             _UNITS | {"column scales"}, "moments", "Li et al. 2016", {"symmetric": _flag(True)}),
    _measure("transport:soft_matching", "similarity", _SIGNED, _UNITS | {"column scales"},
             "moments", "Khosla and Williams 2024", {"cost": _choice("correlation", "euclidean")},
             variants={("cost", "euclidean"): {"direction": "distance", "bounds": _OPEN}}),
    _measure("shapes:max_match", "similarity", _UNIT,
             frozenset({"permutation", "scale", "column scales"}), "rows", "Wang et al. 2018",
             {"epsilon": _share(0.5)}, inflated=True),
    _measure("kernels:cka_rbf", "similarity", _UNIT, _SIMILAR, "row pairs",
             "Kornblith et al. 2019",
             {"kernel": _choice("rbf"), "bandwidth": _choice("median pairwise distance, per input"),
              "bandwidth_factor": _positive(1.0), "sigma": _positive(None), **_ROWS},
             inflated=True),
    _measure("kernels:distance_correlation", "similarity", _UNIT, _SIMILAR, "row pairs",
             "Székely et al. 2007", _ROWS, inflated=True),
    _measure("kernels:rsa", "similarity", _SIGNED, frozenset({"permutation", "scale"}), "row pairs",
             "Kriegeskorte et al. 2008",
             {"inner": _choice("correlation", "euclidean", "cosine"),
              "outer": _choice("spearman", "pearson"), **_ROWS}),
    _measure("neighbours:mutual_knn", "similarity", _UNIT, _ANGLES, "row pairs",
             "Huh et al. 2024", _NEIGHBOURS),
    _measure("neighbours:jaccard", "similarity", _UNIT, _ANGLES, "row pairs",
             "Wang et al. 2020", _NEIGHBOURS),
    _measure("neighbours:rank_similarity", "similarity", _UNIT, _ANGLES, "row pairs",
             "Wang et al. 2020", _NEIGHBOURS),
    _measure("neighbours:second_order_cosine", "similarity", _SIGNED, _ANGLES, "row pairs",
             "Hamilton et al. 2016",
             {**_NEIGHBOURS, "lists": _choice("distances", "similarities")}),
    _measure("neighbours:cknna", "similarity", _ANY, _ANGLES, "row pairs",
             "Huh et al. 2024",
             {**_K, "neighbours": _choice("cosine"), "unbiased": _flag(True),
              "center_first": _flag(False)}, symmetric=False),
    _measure("topology:rtd", "distance", _OPEN, _SIMILAR, "row pairs", "Barannikov et al. 2022",
             {"quantile": _number(0.9, "a number above 0, up to 1", lambda x: 0 < x <= 1),
              "rows": _ROWS_OR_ALL, "trials": _count(10), "seed": _count(0, 0)}),
    _measure("geometry:magnitude_difference", "distance", _OPEN, _ORTHOGONAL, "rows",
             "Wang et al. 2020"),
    _measure("geometry:concentricity_difference", "distance", (0, 2), _ANGLES, "rows",
             "Wang et al. 2020"),
    _measure("geometry:uniformity_difference", "distance", _OPEN, _RIGID, "row pairs",
             "Wang and Isola 2020", {"t": _positive(2.0), "unit_rows": _flag(False), **_ROWS}),
])
# fmt: on

NEED_LABELS = ("td_cls", "td_soft", "td_sq")


# The measures between two models' own probabilities, with their options.
_LOG = {"log": _choice("natural")}
_OLD = {"old": _choice("first input")}
WITHOUT_TRUTH: dict[str, dict[str, Option]] = {"disagreement": {}, "kl": _LOG, "js": _LOG}
WITH_TRUTH: dict[str, dict[str, Option]] = {
    "negative_flip_rate": _OLD,
    "positive_flip_rate": _OLD,
    "mcnemar_p": {"exact": _only(True), "alternative": _choice("two-sided")},
    "error_consistency": {},
    "capa": {"probabilities": _flag(True)},
}


_BINS = {"bins": _count(20, 2), "binning": _choice("equal width, per code")}
SCORE_OPTIONS: dict[str, dict[str, Option]] = {
    "mig": _BINS,
    "sap": {"continuous_factors": _only(True)},
    "modularity": _BINS,
    "irs": {"quantile": _share(0.99), "factor_bins": _count(20, 2)},
}
# What `register_measure` has added in this process.
REGISTERED: dict[str, Measure] = {}


def own_measure(name: str, kind: Any = "similarity", **facts: Any) -> Measure:
    """Describe a user's measure, which promises no range and no invariance."""
    return Measure(name, kind, _ANY, frozenset(), "rows", "", **facts)


def is_entry(name: object) -> bool:
    """Return whether a name has the form `module:function`, as that of a user's measure does."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w+(\.\w+)*:\w+", name))


def is_known(name: str) -> bool:
    """Return whether a name is that of a built-in, a registered or a user's measure."""
    return name in MEASURES or name in REGISTERED or is_entry(name)


def measure_of(name: str, options: Mapping[str, Any] | None = None) -> Measure:
    """Look up a measure, with the facts that hold under these options. No module is imported."""
    if is_entry(name):
        own = {"kind": _choice("similarity", "distance"), "symmetric": _flag(False)}
        return own_measure(name, (options or {}).get("kind", "similarity"), options=own)
    check_choice("measure", name, known := MEASURES | REGISTERED)
    for (key, value), changes in known[name].variants.items():
        if (options or {}).get(key) == value:
            return replace(known[name], **changes)
    return known[name]


def is_similarity(name: str, options: Mapping[str, Any] | None) -> bool:
    """Return whether higher values mean more alike. That is false for measures between heads."""
    return is_known(name) and measure_of(name, options).direction == "similarity"


def resolve_options(name: str, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return all options of a measure as plain JSON values, with defaults for those not given."""
    if name in NEED_LABELS:
        raise InputError(f"{name} compares heads, and so needs labels. Use repdiff.transfer.")
    if name in (*WITHOUT_TRUTH, *WITH_TRUTH):
        raise InputError(f"{name} compares class probabilities. Use repdiff.compare_predictions.")
    return _resolve(name, measure_of(name).options, given)


def resolve_score_options(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return all options of a disentanglement score, with defaults for those not given."""
    check_choice("measure", name, SCORE_OPTIONS)
    return _resolve(name, SCORE_OPTIONS[name], given)


def resolve_prediction_options(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return all options of a measure between probabilities, with defaults for those not given."""
    check_choice("measure", name, known := WITHOUT_TRUTH | WITH_TRUTH)
    return _resolve(name, known[name], given)


def _resolve(
    name: str, options: Mapping[str, Option], given: Mapping[str, Any] | None
) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"The options of {name} must map names to values, not be {given!r}.")
    resolved = {key: option.default for key, option in options.items()}
    for key, value in (given or {}).items():
        if key not in options:
            remedy = suggest(key, options) if options else "It has none."
            raise InputError(f"{name} has no option {key!r}. {remedy}")
        resolved[key] = options[key].checked(value, f"The option {key} of {name}")
    return resolved


def is_symmetric(name: str, options: Mapping[str, Any]) -> bool:
    """Return whether the order of the inputs is immaterial, under these options."""
    return measure_of(name).symmetric and options.get("symmetric", True)
