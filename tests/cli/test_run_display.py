"""What `repdiff run` shows while it runs, and when it fails or is stopped."""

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

from repdiff.cli.run import _fit_table

pytestmark = pytest.mark.usefixtures("folder")
RUN = [sys.executable, "-m", "repdiff", "run", "--cores", "2"]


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
    assert _fit_table(table) == [table.read_text().rstrip()]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert _fit_table(table) == ["The first table is too wide for this terminal. It is in t.md."]
