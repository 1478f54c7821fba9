"""The compare study on a folder of images, as far as its report."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from projects import Project

pytestmark = pytest.mark.long


def test_a_users_images_and_names_reach_tables_figures_and_report(tmp_path):
    models = {"a_b & 50%": {"features": "a.csv"}, "<b>x</b>": {"features": "b.csv"}}
    compare = {"images": "my pets", "measures": ["td_cls", "cka"]}
    project = Project.create(
        tmp_path, name="tiny", studies=["compare"], models=models, compare=compare
    )
    ids = [f"{kind}/{number:02}.png" for kind in ("cat", "dog") for number in range(30)]
    for shade, name in enumerate(ids):
        (file := tmp_path / "my pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100), (shade, 0, 0)).save(file)
    for seed, name in enumerate("ab"):
        features = np.random.default_rng(seed).normal(size=(60, 2))
        pd.DataFrame(features, ids, ["p", "q"]).to_csv(tmp_path / f"{name}.csv", index_label="id")
    project.run()

    table = (project.results / "tables/compare.md").read_text()
    assert "30 training samples, 30 test samples, held out with a share of 0.5." in table
    assert "Data: my pets (own data)." in table
    folder = project.results / "measurements/thumbnails"
    (pair,) = json.loads((folder / "compare.json").read_text())
    (td,) = pd.read_csv(project.results / "tables/compare.csv")["td_cls"]
    assert pair["differing"] / pair["rows"] == pytest.approx(td)
    assert pair["images"]
    for shown in pair["images"]:
        with Image.open(folder / shown["file"]) as image:
            assert (image.size, image.getpixel((0, 0))[0]) == ((96, 48), shown["id"])
        assert ids[shown["id"]].startswith(shown["label"])
    assert "is &lt;b&gt;x&lt;/b&gt;, seed 0" in (project.results / "report.html").read_text()
