"""`make pins` in a copy of the tree, which has a git repository and pins of its own."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from projects import ROOT, Project

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("make_pins")]

PINS_FILE = "src/repdiff/pipeline/cache/pins.py"
RULES = ("prepare", "prepare_factors", "prepare_own", "train", "train_encoder")
CLASSIFIER = "training/classifier.py"
# Each edit changes numbers of the rule beside it: in which file, what, and into what.
HARMFUL = {
    "the batch is capped at 16": (
        "train",
        CLASSIFIER,
        "min(recipe.batch_size,",
        "min(16, recipe.batch_size,",
    ),
    "all seeds have one data order": ("train", CLASSIFIER, "[seed, epoch]", "[0, epoch]"),
    "fewer images are mirrored": ("train", "training/augment.py", "< 0.5", "< 0.49"),
    "the rate falls only once": ("train", "training/recipe.py", "** sum(", "** any("),
    "resuming loses the momentum": (
        "train",
        "training/checkpoints.py",
        "value.copy_(found[0][name])",
        "value.copy_(found[0][name] * ('velocity' not in name))",
    ),
    "checkpoints get other names": ("train", "training/optimisers.py", '"velocity"', '"speed"'),
    "SVHN is transposed": ("prepare", "datasets/svhn.py", "(3, 2, 0, 1)", "(3, 2, 1, 0)"),
    "the shortcut's dot is larger": ("prepare", "datasets/altered.py", "// 8)", "// 7 + 1)"),
    "own images are split otherwise": (
        "prepare_own",
        "datasets/own_labelled.py",
        "TEST_SHARE = 0.2",
        "TEST_SHARE = 0.25",
    ),
    "float pixels are cut off": (
        "prepare_factors",
        "datasets/factors/indomain.py",
        "np.rint(images * 255)",
        "(images * 254.9)",
    ),
    "any gain earns another round": (
        "train_encoder",
        "training/plateau.py",
        "gain > self._tolerance",
        "gain > 0",
    ),
    "the KL term has no warm-up": (
        "train_encoder",
        "training/variational.py",
        "+ weight * kl",
        "+ beta * kl",
    ),
}
KEYS = """
import sys
from pathlib import Path
from repdiff.pipeline.plan.config_files import plan_of, read_settings

for file in sys.argv[1:]:
    for job in plan_of(read_settings([Path(file)], None)).book.of(*%r):
        print(file, job.rule, job.entry)
"""


class Clone(Project):
    def git(self, *arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        command = ["git", *author, "-c", "commit.gpgsign=false", *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--message=Edit")
        return self.git("rev-parse", "--short=12", "HEAD")

    def make_pins(self, *variables):
        tools = f"BIN={Path(sys.executable).parent}"
        command = ["make", "--old-file=.venv/installed", "pins", tools, *variables]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def pin(self, *variables):
        done = self.make_pins(*variables)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *variables):
        before, done = self.pins(), self.make_pins(*variables)
        assert done.returncode != 0, done.stdout
        assert self.pins() == before
        return done.stderr

    def pins(self):
        return {
            rule: vars(pin) for rule, pin in runpy.run_path(self.folder / PINS_FILE)["PINS"].items()
        }

    def keys(self):
        """The file, rule and entry of each costly job in the demo and the presets."""
        files = ["config.yaml", *(f"presets/{f.name}" for f in self.folder.glob("presets/*"))]
        variables = os.environ | {"PYTHONPATH": str(self.folder / "src")}
        command = [sys.executable, "-c", KEYS % (RULES,), *files]
        printed = subprocess.check_output(command, cwd=self.folder, env=variables, text=True)
        return {tuple(line.split()) for line in printed.splitlines()}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    """Raising every version pins the copy to its own first commit."""
    clone = Clone.create(tmp_path_factory.mktemp("clone"))
    for part in (
        "tools",
        "tests/image_files.py",
        "tests/factor_files.py",
        "Makefile",
        ".gitignore",
    ):
        (clone.folder / part).parent.mkdir(exist_ok=True)
        (shutil.copytree if (ROOT / part).is_dir() else shutil.copy)(
            ROOT / part, clone.folder / part
        )
    clone.git("init", "--quiet")
    clone.commit()
    clone.pin(f"RAISE={' '.join(RULES)}")
    return clone, clone.commit()


@pytest.fixture
def clone(pinned):
    """The tests share what the tool remembers of the pinned commit, since git ignores that."""
    clone, commit = pinned
    clone.git("reset", "--hard", commit)
    clone.git("clean", "--force", "-d")
    return clone


def test_a_harmless_edit_reruns_until_it_is_pinned_and_then_keeps_every_key(clone):
    keys, pins = clone.keys(), clone.pins()
    assert sum(key[:2] == ("presets/recipes.yaml", "train") for key in keys) == 85
    assert "pinned already" in clone.pin()

    # Every rule writes or reads a store.
    clone.edit("src/repdiff/store/zarrs.py", "4 << 20", "4 * 2**20")
    clone.edit(f"src/repdiff/{CLASSIFIER}", "Training diverged", "It diverged")
    assert clone.keys().isdisjoint(keys)
    clone.pin()
    assert clone.keys() == keys
    for rule, pin in clone.pins().items():
        assert {field for field in pin if pin[field] != pins[rule][field]} == {"reviewed"}


@pytest.mark.parametrize(("rule", "file", "old", "new"), HARMFUL.values(), ids=HARMFUL)
def test_an_edit_that_changes_numbers_is_refused(clone, rule, file, old, new):
    clone.edit(f"src/repdiff/{file}", old, new)
    message = clone.refusal()
    assert re.search(rf"In the case \w+, {rule} writes other files .*\n  \S+/.* differs", message)
    assert f"`make pins RAISE={rule}`" in message


def test_raising_a_version_needs_a_commit_and_renews_only_the_keys_that_follow(clone):
    keys, pins = clone.keys(), clone.pins()
    clone.edit("src/repdiff/datasets/shapes.py", "RandomState(0)", "RandomState(1)")
    assert "commit it first" in clone.refusal("RAISE=prepare")
    commit = clone.commit()
    assert "train" not in clone.pin("RAISE=prepare").partition("\n")[2]
    assert {pin["commit"] for pin in clone.pins().values()} == {commit}
    for rule, pin in clone.pins().items():
        assert pin["version"] == pins[rule]["version"] + (rule == "prepare")
    assert {rule for _, rule, _ in keys - clone.keys()} == {"prepare", "train"}

    # Later edits are compared with the new version.
    clone.edit("src/repdiff/datasets/shapes.py", "RandomState(1)", "RandomState(0)")
    assert "shapes/images.zarr" in clone.refusal()


def test_a_case_that_the_pinned_commit_cannot_run_must_be_named_and_excuses_no_other(clone):
    clone.edit(
        "src/repdiff/datasets/registry.py",
        '    "shapes": {',
        '    "more": {"source": "shapes"},\n    "shapes": {',
    )
    clone.edit(
        "tools/pins/cases.py",
        "CASES = {\n",
        'CASES = {\n    "more": Case("prepare", _labelled("more")),\n',
    )
    clone.edit("src/repdiff/datasets/shapes.py", "RandomState(0)", "RandomState(1)")
    clone.commit()
    assert "`make pins NEW=more`" in clone.refusal()
    assert "In the case labelled_sets" in clone.refusal("NEW=more labelled_sets")

    clone.edit("src/repdiff/datasets/shapes.py", "RandomState(1)", "RandomState(seed=0)")
    commit, version = clone.commit(), clone.pins()["prepare"]["version"]
    clone.pin("NEW=more")
    assert (clone.pins()["prepare"]["version"], clone.pins()["prepare"]["commit"]) == (
        version,
        commit,
    )


def test_code_that_fails_and_a_commit_that_is_gone_are_refused(clone):
    clone.edit("src/repdiff/datasets/shapes.py", "RandomState(0)", "RandomState(-1)")
    assert "labelled_sets fails in the working tree" in clone.refusal()
    clone.edit(PINS_FILE, clone.pins()["prepare"]["commit"], "abcdef012345")
    assert "abcdef012345, which git does not find" in clone.refusal()
