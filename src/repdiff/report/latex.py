"""A table as LaTeX floats that fit a page, and its numbers as macros for a paper's text."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from repdiff.report.formats import Printed, ResultTable, format_cell, with_error
from repdiff.report.names import Heading, slugs

# In digits of a small font: what fits across a two-column page once shrunk by a tenth.
# In lines: what fits down it beside a caption.
_ACROSS = 122
_DOWN = 48
_GAP = 2
_COMMANDS = r"""% The numbers of this experiment. \input this file in the preamble, and write
%   \repdiff{KEY}         the table's cell: a mean with its standard error, or its interval
%   \repdiffmean{KEY}     the mean alone
%   \repdiffpercent{KEY}  the mean in per cent
% An unknown key is an error, so the text cannot keep a number that the results have lost.
\makeatletter
\newcommand\repdiff@set[4]{\@namedef{repdiff@\detokenize{#1}}{{#2}{#3}{#4}}}
\newcommand\repdiff@cell[3]{#1}
\newcommand\repdiff@mean[3]{#2}
\newcommand\repdiff@percent[3]{#3}
\newcommand\repdiff@get[2]{\@ifundefined{repdiff@\detokenize{#2}}%
  {\PackageError{repdiff}{There is no result \detokenize{#2}}{The keys are in macros.tex.}}%
  {\expandafter\expandafter\expandafter#1\csname repdiff@\detokenize{#2}\endcsname}}
\newcommand\repdiff{\repdiff@get\repdiff@cell}
\newcommand\repdiffmean{\repdiff@get\repdiff@mean}
\newcommand\repdiffpercent{\repdiff@get\repdiff@percent}
"""
_GREEK = """
    alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho
    varsigma sigma tau upsilon varphi chi psi omega
"""
# Symbols come from the maths fonts: as text, a plain pdflatex would take some from bitmap fonts.
_SYMBOLS = {
    **{chr(ord("α") + place): f"\\{name}" for place, name in enumerate(_GREEK.split())},
    **{"$": r"\$", "±": r"\pm", "−": "-", "×": r"\times", "→": r"\to", "∞": r"\infty"},
    **{"²": "^2", "³": "^3", "ℓ": r"\ell", "≤": r"\le", "≥": r"\ge", "Δ": r"\Delta", "µ": r"\mu"},
}
_LATEX = {
    **{character: rf"\ensuremath{{{maths}}}" for character, maths in _SYMBOLS.items()},
    **{character: f"\\{character}" for character in "&%#_{}"},
    # After the end of a row, a bracket or a star would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"…": r"\dots{}", "–": r"\textendash{}", "—": r"\textemdash{}", "’": "'", "‘": "{`}"},
    **{"“": "``", "”": "''", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030a\u030c\u0327", "`'^~=\"rvc", strict=True)
)


def as_latex(table: Printed, about_run: str, label: str) -> str:
    """Return a table as LaTeX floats.

    Columns that do not fit go into a block below, and rows that do not fit go into further floats.
    """
    blocks = list(_blocks(table))
    most = max(1, _DOWN // len(blocks) - 3)
    size = math.ceil(len(table.rows) / math.ceil(len(table.rows) / most))
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for first in range(0, len(table.rows), size):
        lines += [r"\begin{table*}[tp]", r"\centering\small\sloppy\setlength{\tabcolsep}{4pt}"]
        if first:
            lines.append(rf"\caption{{Table~\ref{{tab:{label}}}, continued.}}")
        else:
            lines.append(rf"\caption{{{latex_text(f'{table.caption} {about_run}')}}}")
            lines.append(rf"\label{{tab:{label}}}")
        for columns in blocks:
            lines += _tabular(table, columns, table.rows[first : first + size])
        lines.append(r"\end{table*}")
    return "\n".join(lines) + "\n"


def as_macros(tables: Mapping[str, ResultTable], about_runs: Mapping[str, str]) -> str:
    """Return a file that defines a macro for each number of these tables.

    The key of a number is its table's name, the names of its row, and its measure, joined by
    slashes.
    """
    entries = [(f"{study}/scale", *[latex_text(text)] * 3) for study, text in about_runs.items()]
    for name, table in tables.items():
        frame = table.frame if table.printed is None else table.frame[table.printed]
        # The layers follow from the pair. They stay out of the key, which is long enough.
        keys = [key for key in table.keys if not key.startswith("layer_")]
        slug = slugs(str(value) for key in keys for value in frame[key].unique() if value != "")
        for row in frame.to_dict("records"):
            path = "/".join([name, *(slug[str(row[key])] for key in keys if row[key] != "")])
            for measure in table.measures:
                if math.isfinite(mean := row[measure]):
                    texts = (format_cell(row, measure, table.intervals), with_error(mean))
                    percent = latex_text(f"{100 * mean:z.1f}".replace("-", "−")) + r"\,\%"
                    entries.append((f"{path}/{measure}", *map(latex_text, texts), percent))
    lines = [r"\repdiff@set" + "".join(f"{{{part}}}" for part in entry) for entry in entries]
    return _COMMANDS + "\n".join([*lines, r"\makeatother", ""])


def _blocks(table: Printed) -> Iterator[list[int]]:
    """Yield the columns of each block.

    Every block repeats the keys, and all are about equally wide.
    """
    widths = [_width(table, column) + _GAP for column in range(len(table.header))]
    room = max(_ACROSS - sum(widths[: table.keys]), _ACROSS / 3)
    numbers = range(table.keys, len(widths))
    size = math.ceil(len(numbers) / math.ceil(sum(widths[table.keys :]) / room))
    for first in range(0, len(numbers), size):
        yield [*range(table.keys), *numbers[first : first + size]]


def _width(table: Printed, column: int) -> float:
    """Estimate a column's width in digits. A space, a point or a bracket counts as about half."""
    texts = [*_lines(table.header[column]), *(row[column] for row in table.rows)]
    return max(len(text) - 0.4 * sum(map(text.count, " .,[]il")) for text in texts)


def _lines(heading: Heading) -> list[str]:
    return textwrap.wrap(heading.text, 13, break_long_words=False) or [""]


def _tabular(table: Printed, columns: Sequence[int], rows: Sequence[Sequence[str]]) -> list[str]:
    header = []
    for heading in (table.header[column] for column in columns):
        lines = [heading.maths] if heading.maths else list(map(latex_text, _lines(heading)))
        stack = r"\begin{tabular}[b]{@{}c@{}}" + r" \\ ".join(lines) + r"\end{tabular}"
        header.append(stack if len(lines) > 1 else lines[0])
    cells = [[latex_text(row[column]) for column in columns] for row in rows]
    head, *body = (" & ".join(row) + r" \\" for row in (header, *cells))
    return [
        r"\par\medskip",
        # For a narrower page, or names that are very long.
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.keys}{'c' * (len(columns) - table.keys)}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def latex_text(text: str) -> str:
    """Escape text so that both pdflatex and the Unicode engines can set it."""
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"-(?=-)", "-{}", "".join(map(_latex_character, letters)))


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    if character.isascii() and character.isprintable():
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    code = f"{{[}}U+{ord(character):04X}{{]}}"
    # XeLaTeX and LuaLaTeX can set any letter, and pdflatex would stop at it.
    return (
        rf"\ifdefined\Umathchar {character}\else {code}\fi{{}}" if character.isprintable() else code
    )
