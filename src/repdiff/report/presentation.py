"""What the report is told of a study. The plan reads this module, so it imports nothing heavy."""

from dataclasses import dataclass

_MEASURED = ("measure", "value")
PAIR_COLUMNS = ("a", "b", "seed_a", "seed_b", "task", *_MEASURED)
CURVE_COLUMNS = ("dataset", "representation", "probe", "capacity", "seed", "factor", *_MEASURED)


@dataclass(frozen=True, kw_only=True)
class Presentation:
    """The titles of a study, and the functions that make its tables, figures and finding.

    Each function is named as `module:function`, and takes the study's `StudyResults` first.
    """

    name: str
    title: str
    # Yields each ResultTable with the ending of its file name. The main one has the ending "".
    tables: str = ".tables:tables"
    # Also takes a Theme, and yields Drawings. The main one has the ending "".
    figures: str = ".figures:drawings"
    question: str = ""
    # Also takes the Style, and yields the sentence or two that answer the question.
    finding: str = ""
    # What the reference of keys says of the study, if not the title.
    description: str = ""
    # What stands under its figure, if `figures.of_pairs` draws that.
    caption: str = ""
    # Its measurements need these. Any column not in `measurements.NUMBERS` is read as text.
    columns: tuple[str, ...] = _MEASURED
    # The lists under `style.show` that its tables and figures cannot obey.
    always_shown: tuple[str, ...] = ()
    # Yields the words in which a caption says how large the run was.
    size: str = "repdiff.report.captions:classifiers"
    # Gives the training Curves to draw.
    curves: str = ""
    # No function, but a list with each Ordering that the paper reports.
    orderings: str = ""
