"""Record what a released repdiff leaves behind, for the tests beside this file.

    python tests/pipeline/migration/make.py <a checkout of the release> <its short commit> [plans]

`<commit>.zip` is a user's folder with own images, own factors and an own architecture. In it the
experiments of `FINISHED` have finished, and `half.yaml` was stopped during its first trainings.
`<commit>.json` has the data sets and trainings that the release plans for its presets and for
`EVERY_KIND`, with the code that their records would show. That code also goes into the table
`src/repdiff/migration/releases.json`. With `plans`, the folder is not made again.

`ef657bc-shipped.zip` is a `git archive` of that release's presets, measurements and tables.
"""

import hashlib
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

from repdiff.checksums import digest

NETS = """\
import os

from torch import nn


class Small(nn.Sequential):
    def __init__(self, classes, inputs=48):
        super().__init__(nn.Flatten(), nn.Linear(inputs, 6), nn.ReLU(), nn.Linear(6, classes))
        self.steps = 0

    def forward(self, images):
        self.steps += self.training
        assert str(self.steps) != os.environ.get("STOP_AT_STEP")
        return super().forward(images)
"""
SMALL = {"widths": [2, 2, 2, 2], "features": 4, "steps": 6, "batch_size": 8}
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
        "settings": {"conv_supervised": SMALL},
        "families": ["least_squares"],
        "analyses": [],
        "accuracy": [],
    },
    "style": {"formats": ["png"]},
}
BUILT_IN = {
    "name": "built_in",
    "studies": ["robustness", "capacity"],
    "seeds": 2,
    "device": "cpu",
    "image_size": 4,
    "train_rows": 100,
    "test_rows": 60,
    "network": {"architecture": "nets:Small", "arguments": {"inputs": 16}},
    "training": CONFIG["training"],
    "robustness": {"models": ["digits5"], "tasks": ["digits5"], "recipes": ["plain", "noise"]},
    "capacity": {
        "datasets": ["sprites"],
        "rows": 80,
        "representations": ["conv_supervised", "beta_vae"],
        "settings": {"conv_supervised": SMALL | {"rounds": 2}, "beta_vae": SMALL | {"latents": 3}},
        "families": ["least_squares"],
        "analyses": [],
        "accuracy": [],
    },
    "style": CONFIG["style"],
}
SAMPLES = CONFIG | {
    "name": "samples",
    "studies": ["compare"],
    "compare": {"arrays": "bright.npy", "tasks": {"kind": "pets.csv"}, "measures": ["td_soft"]},
}
FINISHED = {
    "ef657bc": {"config.yaml": CONFIG},
    "5835c51": {"config.yaml": CONFIG, "built_in.yaml": BUILT_IN, "samples.yaml": SAMPLES},
}
HALF = CONFIG | {
    "name": "half",
    "studies": ["initialisation"],
    "training": CONFIG["training"] | {"epochs": 6},
}
HALF_ENCODER = {
    "studies": ["initialisation", "capacity"],
    "capacity": CONFIG["capacity"] | {"settings": {"conv_supervised": SMALL | {"rounds": 3}}},
}
ENCODERS = ["conv_supervised", "resnet18_supervised", "vae", "beta_vae"]
FACTORS = ["sprites", "dsprites", "mpi3d_toy", "mpi3d_real", "indomain_mpi3d_composition"]
SOURCES = {"studies": ["spectrum"], "spectrum": {"models": ["cifar2", "svhn", "digits2", "shapes"]}}
IN_ROUNDS = {name: {"rounds": 2} for name in ENCODERS[:2]}
CAPACITY = {"datasets": FACTORS, "representations": ENCODERS, "rows": 500}
# Every reader, architecture and training, which no preset has.
EVERY_KIND = {
    "ef657bc": {
        "sources": SOURCES,
        "library": SOURCES | {"network": {"architecture": "timm:resnet18"}},
        "factors": {"studies": ["capacity"], "capacity": CAPACITY},
    }
}
EVERY_KIND["5835c51"] = EVERY_KIND["ef657bc"] | {
    "resized": SOURCES | {"image_size": 6},
    "rounds": {"studies": ["capacity"], "capacity": CAPACITY | {"settings": IN_ROUNDS}},
}
# These two programs run under the release.
PLAN = """
import json, sys
from repdiff.cli.settings import plan_of

def code(script, entries):
    try:
        from repdiff.cache.code import _ledger, code_of
        from repdiff.names import _FROZEN
    except ImportError:
        from repdiff.plan.code import module_digests
        modules = module_digests(script, entries)
        return {"entries": entries, "keyed_as": modules, "modules": modules}
    found = code_of(script, entries)
    return {
        "entries": sorted(_FROZEN.get(entry, entry) for entry in entries),
        "keyed_as": _ledger().get(found.own, {}).get("keyed_as", {"repdiff": found.own}),
        "modules": found.modules,
    }

book, jobs = plan_of(json.loads(sys.argv[1])).book, []
for job in book.of("prepare", "prepare_factors", "prepare_own", "train", "train_encoder"):
    found = code(book.scripts / f"{job.rule}.py", tuple(json.loads(job.spec)["entries"]))
    jobs.append([job.place, job.lineage, {"rule": job.rule, **found}])
print(json.dumps(jobs))
"""
STOP_AN_ENCODER = """
import os, runpy, sys
from types import SimpleNamespace
from repdiff.cli.settings import plan_of, read_settings
from repdiff.training import steps

plan, saved = plan_of(read_settings(["half.yaml"], None)), []
job = plan.book.of("train_encoder")[0]

def stop_in_the_second_round(event, arguments):
    if event == "os.rename" and "checkpoints" in str(arguments[1]):
        saved.append(arguments[0])
        if len(saved) == 9:
            raise KeyboardInterrupt

sys.addaudithook(stop_in_the_second_round)
steps._SAVING_SECONDS, steps._SAVING_SHARE = 0, float("inf")
snakemake = SimpleNamespace(
    params=SimpleNamespace(spec=job.spec),
    config=plan.config.model_dump() | {"lifeline": ""},
    input={},
    output=[plan.path(job)],
    log=[os.devnull],
    resources={},
    scriptdir=str(plan.book.scripts),
)
runpy.run_path(str(plan.book.scripts / "train_encoder.py"), {"snakemake": snakemake})
"""
HERE = Path(__file__).parent
TABLE = HERE.parents[2] / "src/repdiff/migration/releases.json"


def write_inputs(folder):
    random = np.random.default_rng(0)
    labels = np.arange(160) % 3
    pixels = random.integers(0, 180, (160, 4, 4, 3)) + 60 * np.eye(3)[labels][:, None, None]
    np.save(folder / "pets.npy", pixels.astype(np.uint8))
    np.save(folder / "bright.npy", (pixels + 9).astype(np.uint8))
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


def write_archive(folder, archive):
    """Without logs, memos and pictures, and with no path of the machine that made it."""
    left_out = (".snakemake", "__pycache__", "logs", "digests", "locks", "figures", ".previews")
    for name in (*left_out, "thumbnails"):
        for found in list(folder.rglob(name)):
            shutil.rmtree(found)
    for page in list(folder.glob("results/*/report.html")):
        page.unlink()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as packed:
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            content = without_paths(file, folder) if file.suffix == ".json" else file.read_bytes()
            if file.name == "checksums.json":
                record = without_paths(file.with_name("record.json"), folder)
                md5s = json.loads(content) | {"record.json": hashlib.md5(record).hexdigest()}
                content = json.dumps(md5s, indent=0).encode()
            packed.writestr(file.relative_to(folder).as_posix(), content)


def without_paths(file, folder):
    content = file.read_bytes()
    for path, stand_in in ((sys.prefix, b"/venv"), (folder, b"/lab")):
        content = content.replace(os.fsencode(path), stand_in)
    return content


def record_plans(python, release, commit):
    """Each job is its place, its lineage and the number of its code."""
    presets = [release / "config.yaml", *sorted(release.glob("presets/*.yaml"))]
    configs = {file.stem: yaml.safe_load(file.read_text()) for file in presets}
    configs |= {name: config | {"seeds": 2} for name, config in EVERY_KIND[commit].items()}
    codes, plans = [], {}
    for name, config in configs.items():
        plans[name] = {"config": config, "jobs": []}
        for place, lineage, code in json.loads(python("-c", PLAN, json.dumps(config))):
            codes += [] if code in codes else [code]
            plans[name]["jobs"].append(f"{place} {lineage} {codes.index(code)}")
    recorded = {"plans": plans, "codes": codes}
    (HERE / f"{commit}.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
    own = [code for _, _, code in json.loads(python("-c", PLAN, json.dumps(CONFIG)))]
    update_table(commit, codes + [code for code in own if code["rule"] == "prepare_own"])


def update_table(commit, codes):
    """Releases that gave a job the same key share a line."""
    table = json.loads(TABLE.read_bytes())
    lines = {digest([line["entries"], line["keyed_as"]]): line for line in table["code"]}
    for code in codes:
        line = lines.setdefault(digest([code["entries"], code["keyed_as"]]), code | {"modules": {}})
        line["modules"][commit] = digest(code["modules"])
    table["code"] = sorted(lines.values(), key=lambda line: (line["rule"], line["entries"]))
    TABLE.write_text(json.dumps(table, indent=1) + "\n")


def record_folder(python, folder, commit):
    run = ("-m", "repdiff", "run", "--cores", "1", "--configfile")
    for name, config in FINISHED[commit].items():
        (folder / name).write_text(yaml.safe_dump(config))
        python(*run, name)
    (folder / "half.yaml").write_text(yaml.safe_dump(HALF))
    python(*run, "half.yaml", check=False, STOP_AT_STEP="14")
    if commit == "5835c51":
        (folder / "half.yaml").write_text(yaml.safe_dump(HALF | HALF_ENCODER))
        python("-c", STOP_AN_ENCODER, check=False)
        # No later version uses these, and they would double the archive.
        for kind in ("features", "heads", "representations", "probes", "layers", "layer_heads"):
            shutil.rmtree(folder / "results/cache" / kind)
    assert len(list(folder.glob("results/cache/checkpoints/*"))) == 1 + (commit == "5835c51")
    write_archive(folder, HERE / f"{commit}.zip")


def main(release, commit, *only_plans):
    variables = os.environ | {"PYTHONPATH": str(release / "src")}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def python(*words, check=True, **more):
            options = {"cwd": folder, "env": variables | more, "stdout": subprocess.PIPE}
            return subprocess.run([sys.executable, *words], check=check, **options).stdout

        write_inputs(folder)
        record_plans(python, release, commit)
        if not only_plans:
            record_folder(python, folder, commit)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
