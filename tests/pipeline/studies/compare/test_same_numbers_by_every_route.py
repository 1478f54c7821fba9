"""`diff`, `repdiff compare`, `transfer` and the compare study, on the same files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax

import repdiff
from repdiff import InputError
from repdiff.cli.main import main
from repdiff.comparison.files import HeadOptions, split_files
from repdiff.comparison.heads import split_for_heads
from repdiff.measures.heads import Head
from repdiff.models.spec import ModelSpec
from repdiff.pipeline.jobs.samples import open_samples, split_samples
from repdiff.pipeline.jobs.tasks import make_task, write_tasks
from repdiff.pipeline.studies.compare.layer_heads import fit_heads
from repdiff.pipeline.studies.compare.layers import SCORES, write_layers
from repdiff.pipeline.studies.compare.measure import measure_models
from repdiff.readers.opening import open_input
from repdiff.samples.join import ReadOptions
from repdiff.samples.metadata import open_classes, open_metadata
from repdiff.samples.opening import open_dataset
from repdiff.store.blocks import Block
from repdiff.store.features import write_blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*has no label in:repdiff.ReliabilityWarning")
FILES = {
    name: Path(name) for name in ("a.csv", "b.csv", "y.csv", "g.csv", "z.csv", "t.txt", "photos")
}
RANDOM, COUNT = np.random.default_rng(0), 300
A = RANDOM.normal(size=(COUNT, 5))
B = np.sin(A) + RANDOM.normal(size=A.shape) / 2
Y = np.array(["ant", "bee", "fly"], object)[(A[:, :3] + RANDOM.normal(size=(COUNT, 3))).argmax(1)]
UNLABELLED = np.arange(COUNT) % 10 == 3
GROUPS = np.array([f"p{number}" for number in RANDOM.integers(50, size=COUNT)])
IDS = [f"img_{number}" for number in RANDOM.permutation(COUNT)]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(ids, gaps):
    """With ids, the files of B and of the groups list their samples in another order."""
    labels = np.where(UNLABELLED & gaps, "NA", Y)
    tables = {"a": A, "b": B, "y": {"label": labels}, "g": {"patient": GROUPS}}
    for name, values in tables.items():
        frame = pd.DataFrame(values, IDS).rename(columns=lambda column: f"of_{column}")
        frame = frame[::-1] if ids and name in "bg" else frame
        frame.to_csv(f"{name}.csv", index=ids, index_label="id")


def part(file):
    return {"file": file, "member": ""}


def study_samples(groups, share=0.5, **more):
    settings = {"kind": "labels", "key": "compare.tasks.t", "given": part("y.csv"), "first": False}
    settings |= {"features": part("a.csv"), "second_features": part("b.csv")}
    settings["rows"] = {"test": None, "train": None}
    settings["hold_out"] = {"share": share, "task": {"labels": part("y.csv"), "groups": None}}
    settings |= ({"groups": part("g.csv")} if groups else {}) | more
    samples = open_samples(settings, Path(), FILES)
    return samples, split_samples(samples, settings, FILES)


def task_of(file, samples, splits):
    given = {"name": "t", "labels": part(file), "groups": None}
    return make_task(given, samples, splits, None, FILES)


def store_layers(model, splits):
    source = {"arrays": {"features": None}}
    spec = ModelSpec(model, "features", source=source, file=Path(f"{model}.csv"))
    write_layers(Path(model), spec, ["features"], splits, "cpu", {})


def measure_stored_heads():
    heads = [(model, 0, f"heads-{model}") for model in "ab"]
    rows = measure_models(Path(), [("a", "b", 0, 0)], ["td_cls", "td_soft"], {}, [], [], heads)
    return rows.set_index("measure")["value"]


def run_study(samples, splits, **head):
    write_tasks(Path("tasks"), splits, [task_of("y.csv", samples, splits)], {})
    for model in "ab":
        store_layers(model, splits)
        fit_heads(Path(f"heads-{model}"), model, Path(model), Path("tasks"), head, None, {})
    return measure_stored_heads()


def run_compare(capsys, groups, *flags):
    line = "compare a.csv b.csv --labels y.csv --test-share 0.5 --measures td_soft"
    with pytest.raises(SystemExit) as ending:
        main([*line.split(), *["--groups", "g.csv"] * groups, *flags])
    assert ending.value.code == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("ids", "groups", "gaps"),
    [(False, False, False), (True, False, True), (False, True, True), (True, True, False)],
)
def test_every_route_gives_the_same_numbers(ids, groups, gaps, capsys):
    save(ids, gaps)
    samples, splits = study_samples(groups)
    train, test = splits["train"].rows, splits["test"].rows
    train = train[~(UNLABELLED & gaps)[train]]
    expected = repdiff.transfer(
        *((A[rows], B[rows], Y[rows]) for rows in (train, test)),
        floor=True,
        groups=(GROUPS[train], GROUPS[test]) if groups else None,
    )
    excess = expected.td_excess
    assert 0 < expected.td_cls < 1

    assert run_study(samples, splits).to_dict() == pytest.approx(
        {
            "td_cls": expected.td_cls,
            "td_soft": expected.td_soft,
            "accuracy_a": expected.accuracy_a,
            "accuracy_b": expected.accuracy_b,
            "td_floor_a": expected.floor_a["td_cls"],
            "td_floor_b": expected.floor_b["td_cls"],
            "td_excess": excess.value,
        }
    )

    printed = json.loads(run_compare(capsys, groups, "--json"))
    assert printed == pytest.approx({"td_cls": expected.td_cls, "td_soft": expected.td_soft})
    tables = run_compare(capsys, groups)
    assert f"{excess.low:.4f} to {excess.high:.4f}" in tables
    assert "held out with seed 0 and a share of 0.5." in tables

    grouping = "g.csv" if groups else None
    found = repdiff.diff(
        "a.csv", "b.csv", labels="y.csv", groups=grouping, kind="embedding"
    ).summary
    values = {name: getattr(expected, name) for name in ("td_cls", "td_kept", "td_aligned")}
    values |= {"accuracy_old": expected.accuracy_a, "accuracy_new": expected.accuracy_b}
    assert found["value"][list(values)].to_dict() == pytest.approx(values)
    assert found.loc["td_excess"].tolist() == pytest.approx([excess.value, excess.low, excess.high])


def save_alike_within_groups(ids):
    """Two independent sets of features, whose rows are alike within each group."""
    rng, numbers = np.random.default_rng(1), np.unique(GROUPS, return_inverse=True)[1]
    a, b = rng.normal(size=(2, 50, 25))[:, numbers] + rng.normal(size=(2, COUNT, 25)) / 4
    save(ids, gaps=False)
    for name, values in (("a", a), ("b", b)):
        frame = pd.DataFrame(values, IDS).add_prefix("of_")
        frame = frame[::-1] if ids and name == "b" else frame
        frame.to_csv(f"{name}.csv", index=ids, index_label="id")
    return a, b


def run_grouped(capsys, line):
    with pytest.raises(SystemExit):
        main(f"compare {line} --groups g.csv --json".split())
    return capsys.readouterr()


@pytest.mark.parametrize("ids", [False, True])
def test_every_route_leaves_pairs_within_a_group_out_of_debiased_cka(ids, capsys):
    a, b = save_alike_within_groups(ids)
    expected = repdiff.interval(a, b, groups=GROUPS).value
    assert abs(expected) < 0.1 < 0.3 < repdiff.compare(a, b, "cka_debiased")["cka_debiased"]
    for line in ("a.csv b.csv", "b.csv a.csv", "a.csv b.csv --labels y.csv"):
        printed = json.loads(run_grouped(capsys, f"{line} --measures cka_debiased").out)
        assert printed["cka_debiased"] == pytest.approx(expected)
    found = repdiff.diff("a.csv", "b.csv", groups="g.csv", kind="embedding")
    assert found.summary.loc["cka_debiased", "value"] == pytest.approx(expected)
    assert found.layers.set_index("measure")["value"]["cka_debiased"] == pytest.approx(expected)

    samples, splits = study_samples(groups=True)
    write_tasks(Path("tasks"), splits, [], {})
    for model in "ab":
        store_layers(model, splits)
    features, options = [(model, 0, model) for model in "ab"], {"cka_debiased": {}}
    rows = measure_models(Path(), [("a", "b", 0, 0)], options, options, [], features, [], "tasks")
    test = splits["test"].rows
    expected = repdiff.interval(a[test], b[test], groups=samples.groups[test]).value
    assert rows["value"].tolist() == pytest.approx([expected])


def test_every_route_leaves_pairs_of_duplicates_out_of_debiased_cka():
    distinct = np.random.default_rng(2).normal(size=(2, 100, 30))
    a, b = np.repeat(distinct, 3, axis=1)
    expected = repdiff.interval(a, b, groups=np.arange(COUNT) // 3)
    once = repdiff.compare(*distinct, "cka_debiased")["cka_debiased"]
    assert expected.value == pytest.approx(once)
    assert repdiff.interval(a, b) == expected
    assert repdiff.compare(a, b, "cka_debiased")["cka_debiased"] == pytest.approx(once)
    found = repdiff.diff(a, b, kind="embedding").summary.loc["cka_debiased"]
    assert found.tolist() == pytest.approx([expected.value, expected.low, expected.high])


def test_the_study_takes_no_samples_for_duplicates_that_only_its_first_model_merges():
    save(ids=False, gaps=False)
    collapsed = np.tile(A, 3) + np.random.default_rng(3).normal(size=(COUNT, 15))
    collapsed[:50] = collapsed[0]
    pd.DataFrame(collapsed).add_prefix("of_").to_csv("a.csv", index=False)
    study = run_study(*study_samples(groups=False))
    found = repdiff.diff("a.csv", "b.csv", labels="y.csv", kind="embedding").summary["value"]
    assert study[["td_cls", "accuracy_a"]].tolist() == found[["td_cls", "accuracy_old"]].tolist()


def test_a_subsample_keeps_its_groups_and_corrected_cka_refuses_them(capsys):
    a, b = save_alike_within_groups(ids=True)
    kept = ReadOptions(subsample=200).chosen(COUNT)
    printed = run_grouped(capsys, "a.csv b.csv --measures cka_debiased --subsample 200").out
    expected = repdiff.interval(a[kept], b[kept], groups=GROUPS[kept]).value
    assert json.loads(printed)["cka_debiased"] == pytest.approx(expected)
    refusal = run_grouped(capsys, "a.csv b.csv --measures cka_debiased,cka_corrected").err
    assert "biased where samples come in groups" in refusal


@pytest.mark.parametrize("groups", [False, True])
def test_equal_shares_hold_out_the_same_rows(groups):
    save(ids=True, gaps=True)
    grouping, source = "g.csv" if groups else None, open_input("a.csv", "a", "features")
    labels = open_classes("y.csv", "labels", COUNT)
    data = replace(open_metadata(grouping, None, COUNT), labels=labels).attach_to(
        open_dataset(source)
    )
    options = HeadOptions(Head(), "y.csv", grouping, 0.45)
    by_compare = split_files({"a": source}, options, ReadOptions())[1].data.rows
    by_study = study_samples(groups, 0.45)[1]["test"].rows
    assert sorted(split_for_heads(data, 0.45)[1]) == sorted(by_compare) == by_study.tolist()
    assert len(by_study) == pytest.approx(0.45 * 270, rel=0.1)


@pytest.mark.parametrize("kind", ["labels", "text", "arrays", "images"])
def test_every_route_holds_out_a_sample_with_its_duplicates(kind):
    save(ids=False, gaps=False)
    rows = np.arange(COUNT) % 100
    for name, values in (("a", A), ("b", B)):
        pd.DataFrame(values[rows], columns=list("vwxyz")).to_csv(f"{name}.csv", index=False)
    given = {"labels": "y.csv", "text": "t.txt", "arrays": "a.csv", "images": "photos"}[kind]
    Path("t.txt").write_text("".join(f"text {row}\n" for row in rows))
    Path("photos").mkdir()
    for place, row in enumerate(rows.tolist() if kind == "images" else ()):
        Image.new("L", (2, 2), row).save(f"photos/{place:03}.png")
    held = study_samples(False, kind=kind, given=part(given))[1]["test"].rows
    sources = {"a": open_input("a.csv", "a", "features")}
    by_compare = split_files(sources, HeadOptions(Head(), "y.csv", None, 0.5), ReadOptions())[1]
    assert held.tolist() == sorted(by_compare.data.rows)
    assert len(held) == 3 * len(set(rows[held]))


@pytest.mark.parametrize(("gaps", "penalty"), [(False, 1.0), (True, 1.0), (False, "auto")])
def test_every_route_keeps_duplicates_together_in_halves_and_folds(gaps, penalty, capsys):
    rows, rng = np.arange(COUNT) % 100, np.random.default_rng(2)
    a, b = (np.hstack([x[:100], rng.normal(size=(100, 25))])[rows] for x in (A, B))
    labels = np.where(UNLABELLED & gaps, "NA", Y[rows])
    for name, values in {"a": a, "b": b, "y": {"label": labels}}.items():
        pd.DataFrame(values).add_prefix("of_").to_csv(f"{name}.csv", index=False)
    samples, splits = study_samples(groups=False)
    train, test = (x.rows[labels[x.rows] != "NA"] for x in (splits["train"], splits["test"]))
    triples = [(a[x], b[x], labels[x]) for x in (train, test)]
    groups = pd.factorize(rows[train])[0], COUNT + rows[test]
    expected = repdiff.transfer(*triples, floor=True, C=penalty, groups=groups)
    apart = repdiff.transfer(*triples, floor=True, C=penalty, groups=(train, test))
    assert expected.floor_a["td_cls"] != apart.floor_a["td_cls"]

    study, excess = run_study(samples, splits, C=penalty), expected.td_excess
    assert study[["td_cls", "td_floor_a", "td_excess"]].tolist() == pytest.approx(
        [expected.td_cls, expected.floor_a["td_cls"], excess.value]
    )
    if penalty != "auto":
        assert f"{excess.low:.4f} to {excess.high:.4f}" in run_compare(capsys, False)
        found = repdiff.diff("a.csv", "b.csv", labels="y.csv", kind="embedding").summary
        assert found.loc["td_excess", "value"] == pytest.approx(excess.value)


@pytest.mark.parametrize("penalty", [1.0, "auto"])
def test_unlabelled_training_rows_change_no_half_or_fold_of_duplicates(penalty):
    rows = np.random.default_rng(4).integers(100, size=200)
    known, test = ~UNLABELLED[:200], (A[100:], B[100:], Y[100:])
    train = A[rows], B[rows], np.where(known, Y[rows], None)
    with_gaps, without = (
        repdiff.transfer(given, test, floor=True, C=penalty)
        for given in (train, tuple(part[known] for part in train))
    )
    assert (with_gaps.floor_a, with_gaps.td_excess) == (without.floor_a, without.td_excess)


def test_samples_that_the_first_task_leaves_unlabelled_train_the_others_but_leak_no_group():
    save(ids=False, gaps=True)
    splits = study_samples(groups=False)[1]
    assert not UNLABELLED[splits["test"].rows].any()
    assert sorted([*splits["train"].rows, *splits["test"].rows]) == list(range(COUNT))
    train, test = (study_samples(groups=True)[1][split].rows for split in ("train", "test"))
    assert sorted(train) == np.flatnonzero(~np.isin(GROUPS, GROUPS[test])).tolist()


def test_a_task_with_no_labelled_test_sample_is_told_that_the_first_task_decides():
    save(ids=False, gaps=True)
    pd.DataFrame({"label": np.where(UNLABELLED, Y, "NA")}).to_csv("z.csv", index=False)
    with pytest.raises(InputError, match=r"no test sample has a label.*its first task labels"):
        task_of("z.csv", *study_samples(groups=False))


@pytest.mark.parametrize("first", [False, True])
def test_limits_take_their_rows_from_the_same_split(first):
    save(ids=True, gaps=False)
    whole = study_samples(groups=False)[1]
    limited = study_samples(groups=False, rows={"test": 20, "train": 30}, first=first)[1]
    for split, most in (("test", 20), ("train", 30)):
        rows, kept = whole[split].rows, limited[split].rows
        assert (len(kept), kept.tolist()) == (most, rows[np.isin(rows, kept)].tolist())
        assert (sorted(kept) == sorted(rows)[:most]) == first


def test_the_order_of_the_files_changes_no_held_out_sample():
    data = replace(open_dataset(pd.DataFrame(A, IDS)), labels=Y)
    turned = data.subset(np.arange(COUNT)[::-1])
    for ours, theirs in zip(split_for_heads(data), split_for_heads(turned), strict=True):
        assert data.ids[ours].tolist() == turned.ids[theirs].tolist()


@pytest.mark.parametrize("groups", [False, True])
def test_every_route_compares_the_models_own_outputs_alike(groups):
    save(ids=False, gaps=False)
    samples, splits = study_samples(groups)
    write_tasks(Path("tasks"), splits, [task_of("y.csv", samples, splits)], {})
    rows, names = splits["test"].rows, ["ant", "bee", "fly"]
    logits = {"a": A[rows, :3], "b": B[rows, :3]}
    for model, scores in logits.items():
        store_layers(model, splits)
        write_blocks(Path(model, SCORES), [Block(rows, {"scores": scores})], {}, named=False)
        classes = [[name] for name in names]
        fit_heads(Path(f"heads-{model}"), model, Path(model), Path("tasks"), {}, classes, {})
    study = measure_stored_heads()

    old, new = (pd.DataFrame(softmax(scores, axis=1), columns=names) for scores in logits.values())
    direct = repdiff.compare_predictions(old, new[names[::-1]], Y[rows])
    grouping = GROUPS[rows] if groups else None
    summary = repdiff.diff(old, new[names[::-1]], None, Y[rows], "classifier", grouping).summary
    assert study["own_capa"] == pytest.approx(direct.pop("capa"))
    for name, value in direct.items():
        assert study[f"own_{name}"] == pytest.approx(summary.loc[name, "value"])
        # Only compare_predictions takes no groups, which change nothing but the test.
        assert (value == pytest.approx(study[f"own_{name}"])) != (groups and name == "mcnemar_p")


def save_with(**spellings):
    """Each of a, b and y gets the ids that are given for it, in the order of A."""
    for name, values in {"a": A, "b": B, "y": {"label": Y}}.items():
        ids = spellings.get(name)
        frame = pd.DataFrame(values, ids).rename(columns=lambda column: f"of_{column}")
        frame.to_csv(f"{name}.csv", index=ids is not None, index_label="id")


PATHS = [f"{number % 7}/{name}.png" for number, name in enumerate(IDS)]


@pytest.mark.parametrize(
    "ids",
    [{"y": IDS}, {"a": IDS, "b": IDS}, {"a": IDS, "y": IDS}, {"a": PATHS, "b": PATHS, "y": IDS}],
    ids=["labels alone", "features alone", "first and labels", "other spellings"],
)
def test_the_routes_agree_whichever_files_have_ids(ids, capsys):
    save_with(**ids)
    study = run_study(*study_samples(groups=False))
    printed = json.loads(run_compare(capsys, False, "--json"))
    assert study[list(printed)].to_dict() == pytest.approx(printed)


def test_the_study_refuses_a_file_without_ids_that_could_follow_either_of_two_orders():
    save_with(a=IDS, y=IDS)
    pd.read_csv("y.csv")[::-1].to_csv("y.csv", index=False)
    with pytest.raises(
        InputError, match=r"b\.csv does not name its rows.*differs from that of a\.csv"
    ):
        run_study(*study_samples(groups=False))


@pytest.mark.parametrize("file", ["a", "y"])
def test_the_study_refuses_shuffled_row_numbers_beside_a_file_without_ids(file):
    save_with(**{file: RANDOM.permutation(COUNT)})
    with pytest.raises(InputError, match="by number or by position"):
        study_samples(groups=False)


def test_a_file_without_ids_cannot_follow_a_folder_of_splits():
    for name in ("train/a/1.png", "train/b/2.png", "test/a/3.png"):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).touch()
    with pytest.raises(InputError, match="order of photos is ambiguous"):
        open_dataset("photos").rows_in(open_input(A[:3], "features", "features"), named=False)
