"""What `repdiff run` shows. The first tests give the tally its times; the others really run."""

import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from experiments import configure
from projects import wait_for

from repdiff.cli.launching import _fitted
from repdiff.pipeline.cache.locks import checkpoint_of
from repdiff.pipeline.run_progress import RunProgress
from repdiff.training.checkpoints import Checkpoint

pytestmark = pytest.mark.usefixtures("folder")
RUN = [sys.executable, "-m", "repdiff", "run", "--cores", "2"]


def test_the_time_left_follows_the_epochs_and_leaves_out_what_has_no_pace():
    plan = configure(epochs=10, seeds=3)
    first, second, third = trainings = plan.book.of("train")
    Checkpoint(checkpoint_of(plan.cache, third.key)).save({}, 6, [])
    tally = RunProgress(plan, {"train": 3, "extract": 3, "all": 1}, trainings)
    tally.start(1, "train", first.entry, now=0)
    assert tally.left(now=5) == (0, 6)
    Checkpoint(checkpoint_of(plan.cache, first.key)).save({}, 2, [])
    assert list(tally.running()) == [("Classifiers", "digits10-seed0 (epoch 2 of 10)")]
    assert tally.left(now=20) == (pytest.approx(10 * (8 + 10 + 4)), 3)
    tally.finish(1, now=100)
    tally.start(2, "train", second.entry, now=100)
    tally.start(3, "train", third.entry, now=100)
    assert tally.left(now=100) == (pytest.approx(100), 3)
    tally.fail(2)
    assert tally.left(now=100) == (pytest.approx(140), 3)
    assert tally.stages() == {"Classifiers": (1, 3), "Features": (0, 3)}


def test_a_download_shows_its_size_so_far():
    tally = RunProgress(configure(), {"download": 1}, [])
    Path("data").mkdir()
    Path("data", "a-b.npz.edition.0123.part").write_bytes(bytes(3_000_000))
    tally.start(1, "download", "a-b.npz", now=0)
    assert list(tally.running()) == [("Downloads", "a-b.npz (3 MB)")]


@pytest.mark.long
def test_a_terminal_gets_bars_and_a_file_gets_the_log():
    configure(epochs=60)
    ours, theirs = pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(RUN, stdout=theirs, stderr=theirs, env=variables)
    os.close(theirs)
    seen = b""
    with os.fdopen(ours, "rb", 0) as screen, suppress(OSError):
        while chunk := screen.read(1 << 16):
            seen += chunk
    text = re.sub(r"\x1b\[[\d;?]*\w", "", seen.decode())
    assert process.wait() == 0, text
    assert text.startswith("Experiment tiny: 10 jobs to run.")
    assert re.search(r"Classifiers +\S* +0/2 +digits10-seed\d \(epoch \d+ of 60\)", text)
    assert "left" in text
    assert "| Digits-10 |" in text
    assert (
        max(map(len, text[text.index("| Model") : text.index("Tables and figures:")].splitlines()))
        <= 100
    )
    assert "localrule" not in text
    assert "localrule train:" in Path(re.search(r"Log: (\S+)", text)[1]).read_text()


@pytest.mark.long
def test_a_failure_shows_its_cause_in_a_few_lines_and_a_flag_shows_the_log():
    Path("nets.py").write_text("def build(**_):\n    print('chatter')\n    return {}['weight']\n")
    configure(network={"architecture": "nets:build"})
    done = subprocess.run(RUN, capture_output=True, text=True)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) < 20
    assert "nets.py, line 3: 'weight'" in done.stderr
    assert "chatter" not in done.stdout + done.stderr
    shown = subprocess.run([*RUN, "--show-log"], capture_output=True, text=True)
    assert "localrule train:" in shown.stderr
    assert "chatter" in shown.stdout


@pytest.mark.long
def test_a_job_that_raises_what_no_message_foresaw_is_named_with_its_error():
    Path("nets.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Sequential):\n"
        "    def train(self, mode=True):\n"
        "        if mode and self[1].weight.grad is None and torch.is_grad_enabled():\n"
        "            Net.calls = getattr(Net, 'calls', 0) + 1\n"
        "            assert Net.calls < 5, 'no more'\n"
        "        return super().train(mode)\n"
        "def build(**_):\n"
        "    return Net(torch.nn.Flatten(), torch.nn.Linear(64, 10))\n"
    )
    configure(epochs=9, network={"architecture": "nets:build"})
    done = subprocess.run(RUN, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(
        r"train digits10-seed\d raised AssertionError: no more\nSee .*log", done.stderr
    )
    assert "Traceback" not in done.stderr


@pytest.mark.long
@pytest.mark.parametrize(("send", "name"), [(os.kill, "SIGTERM"), (os.killpg, "SIGINT")])
def test_jobs_that_were_stopped_are_not_said_to_have_failed(send, name):
    plan = configure(epochs=100_000)
    command = ["env", "--default-signal", *RUN]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        wait_for(lambda: next(plan.cache.glob("checkpoints/*s"), None), process)
        send(process.pid, getattr(signal, name))
        _, text = process.communicate(timeout=30)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert f"repdiff: stopped by {name}" in text
    assert not re.search("failed|killed|raised", text)


def test_a_table_that_a_terminal_would_break_is_pointed_to(monkeypatch):
    (table := Path("t.md")).write_text(f"| {'x' * 90} |\n\nA caption.\n")
    monkeypatch.setenv("COLUMNS", "80")
    assert _fitted(table) == [table.read_text().rstrip()]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert _fitted(table) == ["The first table is too wide for this terminal. It is in t.md."]
