"""`repdiff capacity` prints and writes the library's curve, and overwrites nothing unasked."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import repdiff
from repdiff.cli.main import main

RNG = np.random.default_rng(0)
CODES = RNG.normal(size=(600, 3))
FACTORS = pd.DataFrame(
    {"[red]$x_$ 5%": CODES[:, 0] ** 2, "=shape": np.where(CODES[:, 1] > 0, "heart", "square")}
)
QUICK = "--probe forest --set trees=3 --set depths=1,4"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The exit status, standard output and standard error of the command."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(CODES).rename_axis("id").to_csv("codes.csv")
    FACTORS.rename_axis("id").sample(frac=1, random_state=0).to_csv("factors.csv")

    def command(line, *more):
        with pytest.raises(SystemExit) as ending:
            main(["capacity", *line.split(), *more])
        return ending.value.code, *capsys.readouterr()

    return command


def test_the_curve_is_printed_and_written_with_its_figures(run):
    out = Path("l'été: 1") / "new"
    status, printed, _ = run(f"codes.csv factors.csv {QUICK} --seeds 0,1 --out", str(out))
    expected = repdiff.capacity_curve(
        CODES, FACTORS, probe="forest", trees=3, depths=[1, 4], seeds=[0, 1], categorical=["=shape"]
    )
    assert status == 0
    written = pd.read_csv(out / "curve.csv")
    pd.testing.assert_frame_equal(written, expected.replace("=shape", "'=shape"), check_dtype=False)
    best = expected.query("measure == 'informativeness'").groupby("factor")["value"].mean()
    for factor, value in best.items():
        assert any(factor in line and f"{value:.4f}" in line for line in printed.splitlines())
    for name in ("curve", "curve-factors"):
        assert (out / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_an_earlier_curve_is_replaced_only_with_force_and_other_files_stay(run):
    line = "codes.csv factors.csv --probe least_squares --importance linear --out out"
    assert run(line.replace("--importance linear", ""))[0] == 0
    earlier = Path("out/curve.csv").read_text()
    Path("out/curve-factors.2.pdf").write_bytes(Path("out/curve.pdf").read_bytes())
    Path("out/curve-notes.txt").write_text("mine")
    status, printed, err = run(line)
    assert (status, printed, Path("out/curve.csv").read_text()) == (2, "", earlier)
    assert "--force" in err
    status, printed, _ = run(f"{line} --force")
    assert status == 0
    assert "disentanglement" in printed
    assert Path("out/curve.csv").read_text() != earlier
    assert Path("out/curve-notes.txt").exists()
    assert not Path("out/curve-factors.2.pdf").exists()


@pytest.mark.parametrize(
    ("factors", "message"),
    [("curve.csv", "is one of the inputs"), ("factors.csv", "repdiff did not write it")],
)
def test_force_replaces_no_table_of_the_users(run, factors, message):
    Path("curve.csv").write_text(mine := Path("factors.csv").read_text())
    status, printed, err = run(f"codes.csv {factors} --probe least_squares --out . --force")
    assert (status, printed, Path("curve.csv").read_text()) == (2, "", mine)
    assert message in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent.npy factors.csv", "absent.npy does not exist"),
        ("codes.csv factors.csv:size", "no column 'size'"),
        ("codes.csv factors.csv --probe mpl", "Unknown probe"),
        ("codes.csv factors.csv --set step=5", "Did you mean 'steps'"),
        ("codes.csv factors.csv --set steps=many", "steps (got 'many')"),
        ("codes.csv factors.csv --set trees=3", "has no setting 'trees'"),
        ("codes.csv factors.csv --seeds 0.5", "--seeds takes whole numbers"),
        ("codes.csv factors.csv --split 0.5,0.5", "three positive shares"),
        ("codes.csv factors.csv --categorical colour", "no factor is named 'colour'"),
        ("codes.csv factors.csv --out codes.csv/x", "codes.csv is not a folder"),
    ],
)
def test_a_mistake_ends_with_2_and_its_cause(line, message, run):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert message in err
