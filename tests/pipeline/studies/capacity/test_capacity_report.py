"""Any one family can be reported alone, with no analysis, trace or trained network beside it."""

import numpy as np
import pandas as pd
import pytest
import torch
from made_up_results import measured

from repdiff import ReliabilityWarning
from repdiff.pipeline.studies.capacity.figures import capacity_figures
from repdiff.pipeline.studies.capacity.measure import measure_capacity
from repdiff.pipeline.studies.capacity.probing import run_probes
from repdiff.probes.problem import make_problem
from repdiff.probes.registry import FAMILIES
from repdiff.probes.settings import ProbeSettings
from repdiff.probes.symmetry import FACTOR
from repdiff.report.formats import as_markdown, format_table
from repdiff.report.measurements import read_rows
from repdiff.report.settings import Style
from repdiff.report.style import Theme
from repdiff.report.tables import tables_of

SETTINGS = ProbeSettings(
    steps=8, width_multipliers=(2, 4), fourier_features=(4, 8), trees=2, depths=(1, 2)
)


def probe_rows(family, noise):
    random = np.random.default_rng(0)
    factors = random.integers(3, size=(3, 40, 2)) / 2
    pairs = [(y + noise * random.normal(size=y.shape), y) for y in factors]
    problem = make_problem(*pairs, ["shape", "scale"], ["shape"])
    measurements = [(FAMILIES[family], SETTINGS.read_by(family))]
    return run_probes(problem, measurements, [0, 1], torch.device("cpu"))


@pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_one_family_alone_gets_its_table_and_figure(family, tmp_path):
    for name, noise in (("clean", 0.01), ("noisy", 1)):
        (tmp_path / name).mkdir()
        probe_rows(family, noise).to_csv(tmp_path / name / "probes.csv", index=False)
    probes = [("set", name, [name]) for name in ("clean", "noisy")]
    found = measure_capacity(tmp_path, probes, [], [family], ("clean", "noisy"))
    found.to_csv(tmp_path / "capacity.csv", index=False)
    rows = read_rows(tmp_path / "capacity.csv")

    tables = tables_of(measured("capacity", rows))
    assert not [
        name for name in tables if name.endswith(("dci", "mixes", "compactness", "networks"))
    ]
    assert all(
        "clean" in as_markdown(format_table(table, Style()), "") for table in tables.values()
    )
    best = rows.query("measure == 'informativeness' and factor == 'mean'")
    pd.testing.assert_series_equal(
        tables["capacity"].frame.set_index("representation")["informativeness"],
        best.groupby("representation")["value"].mean(),
        check_names=False,
    )
    (panel,) = next(capacity_figures(rows, Theme(Style()))).figure.axes
    assert [line.get_label() for line in panel.lines] == ["clean", "noisy"]


def test_a_warning_about_probes_beside_the_main_curve_names_their_target(tmp_path):
    flags = [("mean", "", 10), (FACTOR, "", 20), ("shape", "accuracy_", 30)]
    rows = [
        {"factor": factor, "measure": f"{prefix}still_improving", "capacity": capacity}
        for factor, prefix, capacity in flags
    ]
    pd.DataFrame(rows).assign(probe="mlp", width=4, seed=0, value=1).to_csv(tmp_path / "probes.csv")
    with pytest.warns(ReliabilityWarning) as caught:
        measure_capacity(tmp_path, [("set", "raw", ["."])], [], ["mlp"], ("a", "b"))
    assert [str(each.message).partition(" were ")[0] for each in caught] == [
        "raw on set, mlp: The probes of capacity 10",
        "raw on set, mlp for symmetric_orientation: The probes of capacity 20",
        "raw on set, mlp for accuracy: The probes of capacity 30",
    ]
