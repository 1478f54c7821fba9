import inspect
import json
from dataclasses import asdict
from pkgutil import resolve_name

import pytest

from repdiff.datasets.factors.registry import FACTOR_SETS


@pytest.mark.parametrize("name", FACTOR_SETS)
def test_an_entry_takes_its_arguments_and_they_are_plain_json(name):
    known = asdict(FACTOR_SETS[name])
    assert json.loads(json.dumps(known)) == known
    inspect.signature(resolve_name(known["entry"])).bind({}, **known["arguments"])


def test_the_official_row_counts_are_the_publishers():
    published = {
        "dsprites": 737_280,
        "mpi3d_toy": 1_036_800,
        "mpi3d_realistic": 1_036_800,
        "mpi3d_real": 1_036_800,
        "mpi3d_complex": 460_800,
        "indomain_shapes3d_random": 480_000,
        "sprites": None,
    }
    assert {name: FACTOR_SETS[name].official_rows for name in published} == published
