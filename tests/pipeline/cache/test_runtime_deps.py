"""What a user's code loads without an import statement that a plan could read."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from repdiff import InputError
from repdiff.pipeline.cache.runtime_deps import changed_files, follow_key, has_note

CACHE = Path("cache")
JOB = """
import sys
from pathlib import Path
from repdiff.pipeline.cache.code import source_digest
from repdiff.pipeline.cache.runtime_deps import Watch

modules = {Path("own.py"): source_digest(Path("own.py").read_bytes())}
models = dict.fromkeys(sys.argv[2:], Path("own.py").stat().st_mtime + 100)
declared, used = [Path("declared.txt")], sys.argv[2:3]
watch = Watch(Path("cache"), sys.argv[1], modules, declared, models, used, accept_newer=True)
sys.addaudithook(watch)
Path("not_the_users.txt").read_text()
import own
print(own.build(), len(watch.changed))
"""
HIDDEN = {
    "sizes.py": "import importlib\ndef build(): return importlib.import_module('sizes').WIDTH",
    "lib/more.py": "import sys; sys.path.insert(0, 'lib')\nimport more\nbuild = lambda: more.WIDTH",
    "width.txt": "def build(): return open('width.txt').read()[-1]",
    "../beside.txt": "def build(): return open('../beside.txt').read()[-1]",
    "run.py": "import runpy\ndef build(): return runpy.run_path('run.py')['WIDTH']",
    "lib/w.safetensors": "from subprocess import getoutput\nw = 'w.safetensors'\n"
    "def build(): return getoutput(f'tail -c 1 lib/{w}')",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/lib").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    Path("not_the_users.txt").touch()


def job(*keys):
    return subprocess.check_output([sys.executable, "-c", JOB, *keys], text=True).split()


def edit_in_no_time(name, text):
    before = Path(name).stat()
    Path(name).write_text(text)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", HIDDEN)
def test_an_edit_gives_another_key_and_the_new_value_and_undoing_it_the_old_key(name):
    Path("own.py").write_text(HIDDEN[name])
    Path(name).write_text("WIDTH = 2")
    assert job("first") == ["2", "0"]
    assert follow_key(CACHE, "first") == "first"

    edit_in_no_time(name, "WIDTH = 6")
    assert len(changed_files(CACHE, "first")) == 1
    assert job("first") == ["6", "1"]
    second = follow_key(CACHE, "first")
    assert job(second) == ["6", "0"]
    assert follow_key(CACHE, "first") == second != "first"

    edit_in_no_time(name, "WIDTH = 2")
    assert follow_key(CACHE, "first") == "first"


def test_comments_declared_files_and_the_codes_own_output_are_not_followed():
    Path("own.py").write_text(
        "import tempfile\nfrom pathlib import Path\n"
        "def build():\n"
        "    Path('log.txt').write_text('a'), Path('log.txt').read_text()\n"
        "    Path('declared.txt').read_text(), Path('.tool/state').read_text()\n"
        "    return __import__('sizes').WIDTH\n"
    )
    Path(".tool").mkdir()
    names = ("sizes.py", "declared.txt", ".tool/state", "log.txt", "not_the_users.txt")
    for name in names:
        Path(name).write_text("WIDTH = 2")
    job("key")
    for name in names:
        Path(name).write_text("WIDTH = 2  # edited")
    assert follow_key(CACHE, "key") == "key"


def test_a_model_from_before_such_notes_is_tied_to_what_its_network_loads_now():
    Path("own.py").write_text(HIDDEN["width.txt"])
    Path("width.txt").write_text("2")
    job("features", "old-model")
    Path("width.txt").unlink()
    assert follow_key(CACHE, "old-model") != "old-model"

    (CACHE / "loaded/old-model.json").write_text("{")
    with pytest.raises(InputError, match=r"old-model\.json is damaged"):
        follow_key(CACHE, "old-model")


@pytest.mark.parametrize(("later", "stale"), [(0, False), (1000, True)])
def test_a_model_without_a_note_is_stale_if_a_file_is_newer_than_its_training(later, stale):
    Path("own.py").write_text(HIDDEN["width.txt"])
    Path("width.txt").write_text("2")
    os.utime("width.txt", (written := Path("own.py").stat().st_mtime + later, written))
    job("features", "model", "other seed")
    assert (follow_key(CACHE, "model") != "model") == stale
    # A model that the job did not use may open other files, so it gets a note only to be redone.
    assert has_note(CACHE, "other seed") == stale
    assert follow_key(CACHE, "features") == "features"
