"""Record what a released repdiff leaves behind, for the tests beside this file.

    python tests/pipeline/migration/make.py <a checkout of the release> <its short commit>

`<commit>.zip` is a user's folder with own images, own factors and an own architecture. In it the
experiment `config.yaml` has finished, and `half.yaml` was stopped during its first training.
`<commit>.json` has the keys and lineages that the release gives to the presets' data and trainings.
`<commit>-shipped.zip` has those presets, and the measurements and tables that it published.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

NETS = """\
import os

from torch import nn


class Small(nn.Sequential):
    def __init__(self, classes):
        super().__init__(nn.Flatten(), nn.Linear(48, 6), nn.ReLU(), nn.Linear(6, classes))
        self.steps = 0

    def forward(self, images):
        self.steps += self.training
        assert str(self.steps) != os.environ.get("STOP_AT_STEP")
        return super().forward(images)
"""
CONFIG = {
    "name": "tiny",
    "studies": ["initialisation", "capacity", "compare"],
    "seeds": 2,
    "device": "cpu",
    "datasets": {"pets": {"images": "pets.npy", "labels": "pets.csv", "test_share": 0.5}},
    "network": {"architecture": "nets:Small"},
    "training": {"epochs": 3, "batch_size": 20, "crop_padding": 1},
    "initialisation": {"models": ["pets"], "tasks": ["pets"], "measures": ["td_soft", "cka"]},
    "models": {"mine": {"trained": "pets"}},
    "compare": {"dataset": "pets", "measures": ["td_soft", "cka"]},
    "capacity": {
        "datasets": ["dots"],
        "own_datasets": {"dots": {"images": "dots", "factors": "dots.csv"}},
        "rows": 60,
        "representations": ["conv_supervised"],
        "settings": {
            "conv_supervised": {"widths": [2, 2, 2, 2], "features": 4, "steps": 6, "batch_size": 8}
        },
        "families": ["least_squares"],
        "analyses": [],
        "accuracy": [],
    },
    "style": {"formats": ["png"]},
}
HALF = CONFIG | {
    "name": "half",
    "studies": ["initialisation"],
    "training": CONFIG["training"] | {"epochs": 6},
}
PINNED = """
import json, sys
from repdiff.cli.settings import plan_of, read_settings
jobs = plan_of(read_settings(sys.argv[1:2], None)).book.of(*sys.argv[2:])
print(json.dumps({f"{job.rule} {job.name}": f"{job.key} {job.lineage}" for job in jobs}))
"""
PRESETS = ("config.yaml", "presets/cpu.yaml", "presets/paper.yaml")
PUBLISHED = ("results/published/measurements", "results/published/tables/*.md")


def write_inputs(folder):
    random = np.random.default_rng(0)
    labels = np.arange(160) % 3
    pixels = random.integers(0, 180, (160, 4, 4, 3)) + 60 * np.eye(3)[labels][:, None, None]
    np.save(folder / "pets.npy", pixels.astype(np.uint8))
    names = np.array(["cat", "dog", "fox"])[labels]
    (folder / "pets.csv").write_text("label\n" + "".join(f"{name}\n" for name in names))
    (folder / "dots").mkdir()
    lines = ["file,x,y"]
    for row, (x, y) in enumerate(random.integers(0, 12, (60, 2))):
        image = np.zeros((16, 16), np.uint8)
        image[y : y + 4, x : x + 4] = 255
        Image.fromarray(image).save(folder / "dots" / f"{row}.png")
        lines.append(f"{row}.png,{x},{y}")
    (folder / "dots.csv").write_text("\n".join(lines) + "\n")
    (folder / "nets.py").write_text(NETS)
    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    (folder / "half.yaml").write_text(yaml.safe_dump(HALF))


def write_archive(folder, archive):
    """Without logs, memos and pictures, and with no path of the machine that made it."""
    for name in (".snakemake", "__pycache__", "logs", "digests", "locks", "figures", ".previews"):
        for found in list(folder.rglob(name)):
            shutil.rmtree(found)
    (folder / "results/tiny/report.html").unlink()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as packed:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            content = file.read_bytes()
            if file.suffix == ".json":
                for path, stand_in in ((sys.prefix, b"/venv"), (folder, b"/lab")):
                    content = content.replace(os.fsencode(path), stand_in)
            packed.writestr(file.relative_to(folder).as_posix(), content)


def write_shipped(release, commit, archive):
    command = ["git", "archive", "-9", "--output", archive.resolve(), commit, *PRESETS, *PUBLISHED]
    subprocess.run(command, cwd=release, check=True)


def main(release, commit):
    here, variables = Path(__file__).parent, os.environ | {"PYTHONPATH": str(release / "src")}
    write_shipped(release, commit, here / f"{commit}-shipped.zip")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def python(*words, check=True, **more):
            options = {"cwd": folder, "env": variables | more, "stdout": subprocess.PIPE}
            return subprocess.run([sys.executable, *words], check=check, **options).stdout

        rules = ("prepare", "prepare_factors", "train", "train_encoder")
        keys = {name: json.loads(python("-c", PINNED, release / name, *rules)) for name in PRESETS}
        (here / f"{commit}.json").write_text(json.dumps(keys, indent=0) + "\n")
        write_inputs(folder)
        run = ("-m", "repdiff", "run", "--cores")
        python(*run, "2")
        python(*run, "1", "--configfile", "half.yaml", check=False, STOP_AT_STEP="14")
        assert list(folder.glob("results/cache/checkpoints/*.safetensors"))
        write_archive(folder, here / f"{commit}.zip")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
