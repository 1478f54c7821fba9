"""The compare study by real Snakemake, against the public functions on the same numbers."""

import json
import shutil

import numpy as np
import own_nets
import pandas as pd
import pytest
import torch
import yaml
import zarr
from projects import ROOT, Project

import repdiff

pytestmark = pytest.mark.long
OWN, FILE, KINDS = "a_b & 50%", "<b>x</b>", np.array(["ant", "bee", "fly"])


def measurements(project):
    (file,) = project.cache.glob("measurements/compare-*/measurements.csv")
    return pd.read_csv(file, keep_default_na=False, dtype={"layer_a": str, "layer_b": str})


def network(seed, path):
    torch.manual_seed(seed)
    model = own_nets.build().requires_grad_(False)
    torch.save({"state_dict": {f"module.{k}": v for k, v in model.state_dict().items()}}, path)
    return model


def test_models_give_the_librarys_values_and_a_new_checkpoint_reruns_its_own_steps(tmp_path):
    own = {"function": "own_nets:build", "checkpoints": ["0.pt", "é 1.pt"], "layers": ["0", "1"]}
    project = Project.create(
        tmp_path / "my project",
        name="tiny",
        studies=["compare"],
        models={OWN: own | {"classes": ["fly", "ant", "bee"]}, FILE: {"features": "f.csv"}},
        compare={
            "models": [OWN, FILE],
            "arrays": "x.npy",
            "tasks": {"kind": "y.csv"},
            "measures": ["td_cls", "cka", "linear_regression"],
        },
    )
    folder, random = project.folder, np.random.default_rng(0)
    shutil.copy(own_nets.__file__, folder)
    x = random.normal(size=(200, 5)).astype(np.float32)
    y, other = KINDS[x[:, :3].argmax(axis=1)], np.sin(x[:, 1:]).astype(float)
    np.save(folder / "x.npy", x)
    pd.DataFrame({"kind": y}).to_csv(folder / "y.csv", index=False)
    pd.DataFrame(other, columns=[*"pqrs"]).sample(frac=1).to_csv(folder / "f.csv", index_label="id")
    nets = [network(seed, folder / name) for seed, name in enumerate(own["checkpoints"])]

    jobs = project.run("--until", "measure")
    assert jobs == {"label_samples": 1, "read_layers": 3, "fit_layer_heads": 3, "measure": 1}
    table = measurements(project)
    assert list(table)[:6] == ["a", "b", "seed_a", "seed_b", "layer_a", "layer_b"]
    value = table.set_index(list(table)[:-1])["value"].to_dict()
    cka = table[table["measure"] == "cka"].iloc[:, :6].itertuples(index=False, name=None)
    assert list(cka) == [
        *((OWN, FILE, seed, 0, layer, "features") for seed in (0, 1) for layer in "01"),
        *((OWN, OWN, 0, 1, first, second) for first in "01" for second in "01"),
    ]

    (store,) = project.cache.glob("samples/*/tasks.zarr")
    train, test = (zarr.open_array(store / f"{split}/sample_ids")[:] for split in ("train", "test"))
    assert sorted([*train, *test]) == list(range(200))
    hidden = nets[1][:2](torch.from_numpy(x)).numpy()
    heads = repdiff.transfer(*[(hidden[r], other[r], y[r]) for r in (train, test)], floor=True)
    expected = {
        ("kind", "td_cls"): heads.td_cls,
        ("kind", "accuracy_a"): heads.accuracy_a,
        ("kind", "accuracy_b"): heads.accuracy_b,
        ("kind", "td_floor_a"): heads.floor_a["td_cls"],
        ("kind", "td_floor_b"): heads.floor_b["td_cls"],
        ("kind", "td_excess"): heads.td_excess.value,
        ("", "cka"): repdiff.compare(hidden[test], other[test])["cka"],
    }
    found = {key: value[OWN, FILE, 1, 0, "1", "features", *key] for key in expected}
    assert found == pytest.approx(expected, abs=1e-5)
    by_diff = repdiff.diff(hidden, other, labels=y, kind="embedding").summary["value"]
    for name in ("td_cls", "td_excess"):
        assert by_diff[name] == pytest.approx(expected["kind", name])
    back = repdiff.compare(other[test], hidden[test], "linear_regression")["linear_regression"]
    mirrored = value[FILE, OWN, 0, 1, "features", "1", "", "linear_regression"]
    assert mirrored == pytest.approx(back, abs=1e-5)
    said = [KINDS[[2, 0, 1]][net(torch.from_numpy(x[test])).argmax(dim=1)] for net in nets]
    seeds = (OWN, OWN, 0, 1, "", "", "kind")
    assert value[*seeds, "own_disagreement"] == pytest.approx(np.mean(said[0] != said[1]))
    assert value[*seeds, "own_accuracy_b"] == pytest.approx(np.mean(said[1] == y[test]))
    p, q = (net(torch.from_numpy(x[test])).softmax(dim=1).numpy() for net in nets)
    own = repdiff.compare_predictions(
        *(pd.DataFrame(r, columns=KINDS[[2, 0, 1]]) for r in (p, q)), y[test]
    )
    assert {name: value[*seeds, f"own_{name}"] for name in own} == pytest.approx(own, abs=1e-5)

    kept = {file: file.read_bytes() for file in project.cache.glob("layer*/*/record.json")}
    network(7, folder / "é 1.pt")
    jobs = project.run("--until", "measure")
    assert jobs == {"read_layers": 1, "fit_layer_heads": 1, "measure": 1}
    assert all(file.read_bytes() == text for file, text in kept.items())


def test_shared_layers_name_arrays_and_the_report_says_what_was_taken(tmp_path):
    random = np.random.default_rng(0)
    old = {"stem": random.normal(size=(90, 3)), "block": random.normal(size=(90, 5, 4))}
    new = {name: values + random.normal(size=values.shape) for name, values in old.items()}
    models = {"old": {"features": "old.npz"}, "new": {"features": "new.npz", "pool": "last"}}
    compare = {"models": list(models), "layers": ["stem", "block"], "measures": ["cka"]}
    project = Project.create(
        tmp_path, name="tiny", studies=["compare"], models=models, compare=compare
    )
    np.savez(tmp_path / "old.npz", **old)
    np.savez(tmp_path / "new.npz", **new)
    project.run()
    value = measurements(project).set_index(["layer_a", "layer_b"])["value"]
    expected = repdiff.compare(old["block"].mean(1), new["block"][:, -1], "cka")["cka"]
    assert (len(value), value["block", "block"]) == (4, pytest.approx(expected))
    taken = pd.read_csv(tmp_path / "results/tiny/tables/compare-taken.csv")
    assert taken[["model", "layer", "shape", "pooling"]].to_numpy().tolist() == [
        ["old", "stem", "3", "none"],
        ["old", "block", "5 × 4", "mean"],
        ["new", "stem", "3", "none"],
        ["new", "block", "5 × 4", "last"],
    ]
    assert 'id="table-compare-taken"' in (tmp_path / "results/tiny/report.html").read_text()


@torch.no_grad()
def test_a_language_model_runs_in_its_own_precision_and_the_report_says_so(tmp_path):
    hf = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 9, "n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    model = hf.GPT2Model(hf.GPT2Config(**sizes)).bfloat16().eval()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcd"]
    tokenizer = hf.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(words[5:], 2 + n % 7)) for n in range(90)]
    models = {"wide": {"huggingface": "lm"}, "own": {"huggingface": "lm", "dtype": "own"}}
    models["own"]["pool"] = "last"
    compare = {"models": list(models), "text": "texts.txt", "measures": ["cka"]}
    project = Project.create(
        tmp_path, name="tiny", studies=["compare"], models=models, compare=compare
    )
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "lm")
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    project.run()

    def states(model):
        return [model(**tokenizer(text, return_tensors="pt"))[0][0].float() for text in texts]

    last = torch.stack([each[-1] for each in states(model)])
    means = torch.stack([each.mean(0) for each in states(model.float())])
    expected = repdiff.compare(means, last, "cka")["cka"]
    assert measurements(project)["value"].tolist() == pytest.approx([expected], abs=5e-3)
    taken = pd.read_csv(tmp_path / "results/tiny/tables/compare-taken.csv").set_index("model")
    assert taken["pooling"].to_dict() == {"wide": "mean", "own": "last"}
    assert taken["precision"].str.split(r"\W").str[0].tolist() == ["float32", "bfloat16"]
    assert taken["mask"].str.contains("attention_mask").all()


def test_the_example_of_two_public_checkpoints_gives_the_outside_values(
    shared, real_data, tmp_path
):
    config = yaml.safe_load((ROOT / "examples/cifar-checkpoints/config.yaml").read_text())
    project = Project.create(tmp_path, **config, data_dir=str(real_data), verify_checksums=False)
    shutil.copytree(shared / "data/checkpoints", tmp_path / "checkpoints")
    project.run("--until", "measure")

    outside = json.loads((shared / "reference/checkpoints.json").read_text())
    expected = {("", name): outside[name] for name in ("cca_r2", "cka", "td_worst", "td_mean")}
    for task, values in outside["tasks"].items():
        expected |= {(task, name): value for name, value in values.items()}
    for side, accuracy in outside["own_head_accuracy"].items():
        expected["cifar10", f"own_accuracy_{side}"] = accuracy
    found = measurements(project).set_index(["task", "measure"])["value"].to_dict()
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=0.002)


def test_matched_seeds_groups_missing_labels_and_a_name_like_a_formula(tmp_path):
    random, name = np.random.default_rng(0), "=SUM(1)"
    models = {
        m: {"features": [f"{stem}{i}.npy" for i in range(3)]}
        for m, stem in ((name, "a"), ("copy", "b"))
    }
    compare = {"models": list(models), "pairing": "matched", "measures": ["td_cls"]}
    compare |= {"tasks": {"kind": "s.csv:kind"}, "groups": "s.csv:patient"}
    project = Project.create(
        tmp_path, name="tiny", studies=["compare"], models=models, compare=compare
    )
    z, patient = random.normal(size=(200, 4)), np.arange(200) // 5
    kind = np.where(z[:, 3] > 1, -1, z[:, :3].argmax(axis=1))
    pd.DataFrame({"kind": kind, "patient": patient}).to_csv(tmp_path / "s.csv", index=False)
    for seed in range(3):
        np.save(tmp_path / f"a{seed}.npy", x := z + random.normal(size=z.shape))
        np.save(tmp_path / f"b{seed}.npy", x.astype(np.float16))
    project.run()
    (store,) = project.cache.glob("samples/*/tasks.zarr")
    train, test = (zarr.open_array(store / f"{split}/sample_ids")[:] for split in ("train", "test"))
    assert not set(patient[train]) & set(patient[test])
    table = pd.read_csv(tmp_path / "results/tiny/tables/compare.csv").set_index(["a", "b"])
    assert table["td_cls"][f"'{name}", "copy"] < 0.02 < 0.2 < table["td_cls"]["copy", "copy"]
    assert set(measurements(project)["a"]) == {f"'{name}", "copy"}
    assert "no label in" in (tmp_path / "results/tiny/report.html").read_text()
