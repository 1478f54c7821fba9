"""The measures in the order of their median rank, and every score with its interval."""

from collections.abc import Iterator

import pandas as pd

from repdiff.report.captions import classifiers
from repdiff.report.formats import ResultTable
from repdiff.report.measurements import StudyResults
from repdiff.report.settings import Style

KEYS = ["measure", "task"]
_RANKED_BY = ("output_correlation", "auprc", "layer_monotonicity")
CLOSE = "TD with heads for the networks' own classes is close to the output tests by construction."


def ranks(study: StudyResults) -> pd.DataFrame:
    """Return each shown measure's rank in each test, with the best measure first."""
    rows = _shown(study).query("score == 'rank'")
    wide = rows.pivot(index=KEYS, columns="test", values="value")[list(rows["test"].unique())]
    order = pd.DataFrame({"median": wide.median(axis=1), "mean": wide.mean(axis=1)})
    return wide.loc[order.sort_values(["median", "mean"], kind="stable").index]


def tables(study: StudyResults) -> Iterator[tuple[str, ResultTable]]:
    """Yield the table of median ranks, and the table of all scores."""
    rows, ranked = _shown(study), ranks(study)
    leading = rows[rows["score"].isin([*_RANKED_BY, "seconds"])]
    wide = leading.pivot(index=KEYS, columns="test", values="value").reindex(ranked.index)
    tests = {name: f"{name}_test" for name in ranked}
    frame = wide.rename(columns=tests).assign(median_rank=ranked.median(axis=1))
    caption = (
        "The measures by their median rank over the tests. Scores are Spearman's correlation for "
        "accuracy, outputs and layers, and AUPRC for the groups. A blank is a score that does not "
        f"exist. The cost is for one pair, and TD needs a head for each network instead. {CLOSE}"
    )
    measures = ["median_rank", *tests.values(), *["cost"] * ("cost" in frame)]
    yield "", ResultTable(frame.reset_index(), KEYS, measures, caption)

    scores = rows[~rows["score"].isin(["rank", "seconds"])]
    scores = scores.assign(**{c: pd.to_numeric(scores[c]) for c in ("low", "high", "chance")})
    caption = (
        "Every score, with its 95 % interval over seeds, and what a measure of random values "
        "scores. Where no seed changes a score, its interval has no width."
    )
    yield (
        "-scores",
        ResultTable(scores, ["test", "score", *KEYS], ["value", "low", "high", "chance"], caption),
    )


def describe_size(study: StudyResults) -> Iterator[str]:
    """Yield phrases for the size of the run: its classifiers, and how many each test has."""
    config = study.run["config"]
    yield from classifiers(study)
    if {"labels", "shortcut", "noise"} & set(tests := config["benchmark"]["tests"]):
        yield f"groups of {config['seeds']} seeds"
    if {"accuracy", "outputs", "layers"} & set(tests):
        yield f"{config['benchmark']['networks']} networks that differ only in their seed"


def label(entrant: tuple[str, str], style: Style) -> str:
    """Name a measure as the config and the tables do, with its task if it has one."""
    measure, task = entrant
    return style.name("measure", measure) + (f" ({style.name('task', task)})" if task else "")


def finding(study: StudyResults, style: Style) -> Iterator[str]:
    """Name the best measure, the rank of TD on each task, and tests where nothing beats chance."""
    ranked = ranks(study).dropna(how="all")
    count = len(study.rows[study.rows["score"] == "rank"][KEYS].drop_duplicates())
    named = [e for at, e in enumerate(ranked.index) if not at or e[0] == "td_cls"]
    said = [
        f"{own.median():g} for {label(e, style)}, with {own.min():.3g} to {own.max():.3g} by test"
        for e in named
        for own in [ranked.loc[e].round(1)]
    ]
    if said:
        yield f"Among {count} measures, the best median rank is {'; it is '.join(said)}."
    others = ranked.filter(regex="^(?!outputs)").median(axis=1)
    if named and named[0][1] and ranked.columns.str.startswith("outputs").any() and others.any():
        best, own = label(named[0], style), others.round(1)[named[0]]
        yield f"The output tests favour TD: without them, {best} has a median rank of {own:g}."
    rows = _shown(study)
    rows = rows[rows["score"].isin(_RANKED_BY)]
    beaten = (pd.to_numeric(rows["low"]) > pd.to_numeric(rows["chance"])).groupby(rows["test"])
    if blind := [style.measure(f"{test}_test").text for test, own in beaten if not own.any()]:
        yield f"The seeds cannot tell any measure from chance in: {'; '.join(blind)}."


def _shown(study: StudyResults) -> pd.DataFrame:
    return study.rows[study.rows["measure"].isin(study.measures(study.rows))]
