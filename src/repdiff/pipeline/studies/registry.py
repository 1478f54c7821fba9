"""Every study. One line here adds it to the configuration, the plan, the targets and the report."""

from importlib import import_module

from repdiff.pipeline.jobs.planner import Study

_FOLDERS = (
    "sanity",
    "initialisation",
    "spectrum",
    "robustness",
    "capacity",
    "compare",
    "benchmark",
)
STUDIES: dict[str, Study] = {
    name: import_module(f"repdiff.pipeline.studies.{name}.study").STUDY for name in _FOLDERS
}
