"""A study is one folder and one line, and its code counts in the keys of its own jobs alone."""

import json
import os
import subprocess
import sys
from dataclasses import fields
from pkgutil import resolve_name

import pandas as pd
import pytest
from projects import ROOT, Project

from repdiff.pipeline.jobs.orderings import Ordering
from repdiff.pipeline.plan.config import Config
from repdiff.pipeline.studies.registry import STUDIES

FOLDER = "src/repdiff/pipeline/studies/brightness"
FILES = {
    "__init__.py": "",
    "study.py": """
from pydantic import Field

from repdiff.settings import Section
from repdiff.pipeline.jobs.planner import Study


class Brightness(Section):
    gain: float = Field(default=1, description="What pixels are multiplied by.")


def plan(study, planner):
    return planner.measure(images=planner.images("shapes"), gain=study.gain)


STUDY = Study(
    name="brightness",
    title="How bright images are",
    section=Brightness,
    plan=plan,
    measure=".measure:rows",
    tables=".tables:tables",
    figures=".figures:drawings",
)
""",
    "measure.py": """
import pandas as pd
import zarr


def rows(cache, images, gain):
    store = zarr.open(str(cache / images / "images.zarr"), mode="r")
    values = [gain * int(store[f"{split}/images"][:].max()) for split in ("train", "test")]
    return pd.DataFrame({"split": ["train", "test"], "measure": "peak", "value": values})
""",
    "tables.py": """
from repdiff.report.formats import ResultTable


def tables(study):
    frame = study.rows.rename(columns={"value": "peak"})
    yield "", ResultTable(frame, ["split"], ["peak"], "Peaks.")
""",
    "figures.py": """
from repdiff.report.layout import Drawing, curve_grid


def drawings(study, theme):
    figure, (ax,) = curve_grid(theme, 1)
    ax.bar(study.rows["split"], study.rows["value"])
    yield Drawing("", "The peaks as bars.", figure)
""",
}
PRINT_KEYS = """
import json
from repdiff.pipeline.plan.config_files import plan_of, read_settings
jobs = plan_of(read_settings(None, ["studies=[%s]"])).book.jobs.values()
print(json.dumps({f"{job.rule} {job.name}": job.key for job in jobs}))
"""
DRAWING = {"tables tables", "figures figures", "report report"}


@pytest.fixture
def project(tmp_path):
    project = Project.create(tmp_path, name="tiny", studies=["brightness"], brightness={"gain": 2})
    (tmp_path / FOLDER).mkdir()
    for name, text in FILES.items():
        (tmp_path / FOLDER / name).write_text(text)
    project.edit(
        "src/repdiff/pipeline/studies/registry.py", '"compare",', '"compare",\n    "brightness",'
    )
    return project


def python(project, *arguments):
    command, source = [sys.executable, *arguments], {"PYTHONPATH": str(project.folder / "src")}
    return subprocess.check_output(command, cwd=project.folder, env=os.environ | source)


def rekeyed(project, studies, *rounds):
    """For each round of edits, the jobs of the demo's `studies` that get another key."""
    after = json.loads(python(project, "-c", PRINT_KEYS % studies))
    for edits in rounds:
        for edit in edits:
            project.edit(*edit)
        before, after = after, json.loads(python(project, "-c", PRINT_KEYS % studies))
        yield {job for job in after if after[job] != before[job]}


def test_a_new_study_runs_to_its_table_figure_and_report(project):
    project.edit("src/repdiff/datasets/registry.py", "rendered shapes", "drawn figures")
    assert set(project.run()) == {"prepare", "measure", "collect", "tables", "figures", "report"}
    table = pd.read_csv(project.results / "tables/brightness.csv")
    assert list(table["peak"]) == [2 * 255] * 2
    assert set(table["scale"]) == {"Data: drawn figures."}
    assert (project.results / "figures/brightness.pdf").read_bytes().startswith(b"%PDF")
    page = (project.results / "report.html").read_text()
    for said in ("<h2>How bright images are", "Peaks.", 'alt="The peaks as bars."'):
        assert said in page
    assert list(project.provenance()["digests"]) == ["brightness.csv"]


def test_a_new_study_is_in_the_reference_and_each_of_its_files_rekeys_its_own_jobs(project):
    (page := project.folder / "keys.md").write_text("")
    python(project, ROOT / "tools/key_reference.py", page)
    assert "| `brightness.gain` | `1` | What pixels" in page.read_text()
    figures, tables, measure = rekeyed(
        project,
        "brightness, spectrum",
        [(f"{FOLDER}/figures.py", "ax.bar", "ax.plot")],
        [(f"{FOLDER}/tables.py", '["split"]', '["split", "measure"]')],
        [(f"{FOLDER}/measure.py", ".max()", ".min()")],
    )
    assert (figures, tables) == (DRAWING - {"tables tables"}, DRAWING - {"figures figures"})
    assert measure == {"measure brightness", "collect collect", *DRAWING}


def test_a_reworded_title_is_only_drawn_again(project):
    edits = [
        ("src/repdiff/datasets/registry.py", "scikit-learn's digits", "small digits"),
        ("src/repdiff/datasets/factors/registry.py", '"rendered sprites"', '"drawn sprites"'),
    ]
    images, factors = rekeyed(project, "sanity, capacity, compare", edits[:1], edits[1:])
    # The thumbnails take the names of classes from the first registry.
    assert (images - {"collect collect"}, factors) == (DRAWING, DRAWING)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_is_named_after_its_folder_and_all_its_code_exists(name):
    study = STUDIES[name]
    assert (study.name, Config.model_fields[name].annotation) == (name, study.section)
    assert not (ROOT / "src/repdiff/pipeline/studies" / name / "__init__.py").read_text()
    entries = [getattr(study, field.name) for field in fields(study)]
    entries = [entry for entry in entries if str(entry).startswith("repdiff.")]
    assert {study.measure, study.tables, study.figures} <= set(entries)
    assert all(callable(resolve_name(entry)) for entry in entries if entry != study.orderings)
    if study.orderings:
        assert {type(ordering) for ordering in resolve_name(study.orderings)} == {Ordering}
