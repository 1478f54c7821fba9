import io

import pandas as pd
import pytest

from repdiff.report.measurements import read_rows
from repdiff.spreadsheets import csv_text

FORMULAS = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "'=x", "-1+2"]


@pytest.mark.parametrize("name", [*FORMULAS, "plain", "'quoted'", "-1", "-2.5e-03"])
def test_a_name_is_no_formula_in_a_file_and_is_read_back_as_it_was(name, tmp_path):
    text = csv_text(pd.DataFrame({"a": [name], name: ["x"], "value": [-0.1]}))
    cells = pd.read_csv(io.StringIO(text), dtype=str, header=None).to_numpy()
    assert cells[1, 0] == cells[0, 1] == "'" * (name in FORMULAS) + name
    (tmp_path / "m.csv").write_text(text)
    assert read_rows(tmp_path / "m.csv").iloc[0].to_dict() == {"a": name, name: "x", "value": -0.1}
