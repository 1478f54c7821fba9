"""The examples of the pages on files run, and print what the pages show."""

import ast
import doctest
import re
import shlex

import pytest
from projects import ROOT

from repdiff.cli.main import main

NUMBER = r"\d\.\d{4}"


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_example_matches_rows_by_id(capsys):
    exec(*blocks("files.md", "python"), {})
    values = ast.literal_eval(capsys.readouterr().out.splitlines()[0])
    assert values == pytest.approx({"cka": 1, "cca_r2": 1})


@pytest.mark.parametrize("page", ["comparing.md", "choosing-a-measure.md"])
def test_a_python_session_prints_what_the_page_shows(page):
    names = {}
    exec("".join(blocks(page, "python")), names)
    session = doctest.DocTestParser().get_doctest(
        "".join(blocks(page, "pycon")), names, page, None, 0
    )
    outcome = doctest.DocTestRunner().run(session)
    assert outcome.attempted
    assert not outcome.failed


# Training in float32 goes another way on another processor.
@pytest.mark.long
@pytest.mark.parametrize(("page", "within"), [("comparing.md", 0.003), ("capacity.md", 0.1)])
def test_a_command_prints_what_the_page_shows(page, within, capsys):
    exec(*blocks("comparing.md", "python"), {})
    command, shown = blocks(page, "console")[0].split("\n", 1)
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(command)[2:])
    printed = capsys.readouterr().out
    assert re.sub(NUMBER, "", printed).split() == re.sub(NUMBER, "", shown).split()
    found, expected = (list(map(float, re.findall(NUMBER, text))) for text in (printed, shown))
    assert found == pytest.approx(expected, abs=within)


@pytest.mark.long
def test_the_curve_in_python_has_the_capacities_of_the_command(capsys):
    exec(*blocks("comparing.md", "python"), {})
    exec(blocks("capacity.md", "python")[0], {})
    rows = capsys.readouterr().out.splitlines()[1:]
    assert [float(row.split()[1]) for row in rows] == [0, 48, 432]
