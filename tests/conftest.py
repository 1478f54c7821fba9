import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import repdiff


def pytest_collection_modifyitems(config, items):
    if not config.option.markexpr:
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip(reason="long: `make test-long` runs it"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and outside values."""
    if not os.environ.get("REPDIFF_SHARED"):
        pytest.skip("set REPDIFF_SHARED to a folder with data/ and reference/")
    return Path(os.environ["REPDIFF_SHARED"])


@pytest.fixture(scope="session")
def real_data(shared, tmp_path_factory):
    """Real images under their publishers' file names."""
    folder = tmp_path_factory.mktemp("real-data")
    subprocess.run([sys.executable, shared / "data" / "lay_out.py", folder], check=True)
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def related(rng):
    """Two uncentred, correlated representations of 200 samples, 5 and 7 features wide."""
    z = rng.normal(size=(200, 7))
    a = z[:, :5] @ (np.eye(5) + 0.3 * rng.normal(size=(5, 5))) + rng.normal(size=5)
    b = z + np.linspace(0.1, 1, 7) * rng.normal(size=z.shape) + rng.normal(size=7)
    return 0.5 * a, 0.5 * b


@pytest.fixture
def value():
    """One measure's value, for tests that are not about its warnings."""

    def measured(name, a, b, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", repdiff.ReliabilityWarning)
            return repdiff.compare(a, b, [name], {name: options})[name]

    return measured
