"""A job that is forked from the run's server behaves as one that Python starts anew."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from repdiff.pipeline.snakemake_adapter import forkserver

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its jobs"),
    pytest.mark.xdist_group("forkserver"),
]
SEEN = """
import json, os, sys, tempfile
preloaded = "zarr" in sys.modules
import numpy
ours = [name for name in sys.modules if name.startswith("repdiff")]
print(json.dumps([preloaded, ours, os.getcwd(), tempfile.gettempdir(), numpy.random.random()]))
"""


@pytest.fixture(scope="module")
def words():
    return forkserver.start()


@pytest.fixture
def start(words, tmp_path):
    def start(text, words=words, rule="any", **variables):
        (script := tmp_path / f"tmp.{rule}.py").write_text(text)
        return subprocess.Popen(
            [*words, sys.executable, script],
            cwd=tmp_path,
            env=os.environ | forkserver._ONE_THREAD | {"TMPDIR": str(tmp_path)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def test_it_has_the_libraries_but_its_own_folder_variables_and_random_numbers(start, tmp_path):
    first, second = (json.loads(start(SEEN).communicate()[0]) for _ in range(2))
    assert first[:4] == [True, [], str(tmp_path), str(tmp_path)]
    assert first[4] != second[4]


def test_torch_draws_other_numbers_in_each_job(start):
    pytest.importorskip("torch")
    draw = "import sys; print(sys.modules['torch'].rand(()).item())"
    assert len({float(start(draw, rule="train").communicate()[0]) for _ in range(2)}) == 2


def test_with_more_threads_or_no_server_the_command_runs_as_it_is(start, words):
    for process in (start(SEEN, OMP_NUM_THREADS="2"), start(SEEN, [*words[:-1], "nobody"])):
        assert json.loads(process.communicate()[0])[0] is False


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("raise SystemExit(2)", 2, ""),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("import os; os.kill(os.getpid(), 9)", 137, ""),
    ],
)
def test_its_end_is_that_of_the_command(start, text, status, said):
    process = start(text)
    assert said in process.communicate()[1]
    assert process.returncode == status


def test_killing_the_command_kills_the_job(start):
    process = start("import os, time; print(os.getpid(), flush=True); time.sleep(600)")
    job = Path("/proc", process.stdout.readline().strip())
    assert job.name != str(process.pid)
    process.send_signal(signal.SIGKILL)
    # The job holds these pipes for as long as it lives.
    process.communicate(timeout=60)
