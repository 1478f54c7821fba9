"""Real values, against their definitions."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch import nn

import repdiff
from repdiff import InputError

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(100, 10, 200)
OLD = TRUTH + RNG.normal(size=200)
NEW = OLD + RNG.normal(0, 2, 200)


def diff(*given, **options):
    return repdiff.diff(*given, kind="regression", **options)


def test_the_measures_of_one_value_are_as_defined():
    found = diff(OLD, NEW, labels=TRUTH)
    errors = (NEW - TRUTH) ** 2 - (OLD - TRUTH) ** 2
    assert found.summary["value"].to_dict() == pytest.approx(
        {
            "td_sq": np.mean((NEW - OLD) ** 2),
            "relative_change": np.linalg.norm(NEW - OLD) / np.linalg.norm(OLD),
            "max_change": abs(NEW - OLD).max(),
            "spearman": stats.spearmanr(OLD, NEW).statistic,
            "mse_old": np.mean((OLD - TRUTH) ** 2),
            "mse_new": np.mean((NEW - TRUTH) ** 2),
            "mse_change": errors.mean(),
        }
    )
    interval = stats.ttest_1samp(errors, 0).confidence_interval()
    assert found.summary.loc["mse_change", ["low", "high"]].tolist() == pytest.approx(interval)
    assert "The new model is worse" in str(found)
    assert "The new model is better" in str(diff(NEW, OLD, labels=TRUTH))
    assert found.samples.loc[0, "id"] == abs(NEW - OLD).argmax()


def test_rounding_is_no_change_and_one_moved_sample_is():
    same = diff(OLD, OLD.astype(np.float32), labels=TRUTH)
    assert (same.decisions.changed, same.first_drift) == (0, None)
    assert "better" not in str(same)
    moved = diff(OLD, OLD + 0.1 * (np.arange(200) == 7))
    assert (moved.decisions.changed, moved.first_drift) == (1, "output")


def test_no_slice_is_cleared_because_all_values_moved():
    far = np.arange(200) < 50
    assert "slice" not in str(diff(OLD, OLD + np.where(far, 9, 0.1), slices={"far": far}))
    assert "far True (100.0 %)" in str(diff(OLD, OLD + far, slices={"far": far}))


def test_columns_are_matched_by_name_and_missing_labels_are_skipped():
    old = pd.DataFrame({"height": OLD, "weight": NEW})
    labels = pd.DataFrame({"weight": TRUTH, "height": np.where(TRUTH > 100, np.nan, TRUTH)})
    found = diff(old, old[["weight", "height"]], labels=labels)
    assert found.first_drift is None
    assert "spearman" not in found.summary.index
    right = np.nanmean(np.square(old - labels))
    assert found.summary.loc["mse_new", "value"] == pytest.approx(right)


def test_a_module_meets_saved_values_and_a_loaders_labels(tmp_path):
    torch.manual_seed(0)
    old, x = nn.Sequential(nn.Linear(4, 5), nn.Linear(5, 1)), torch.randn(100, 4)
    new, y = copy.deepcopy(old), x[:, 0]
    new[1].bias.data += 0.5
    batches = [*zip(x.split(30), y.split(30), strict=True)]
    with torch.no_grad():
        saved, error = old(x)[:, 0], float((new(x)[:, 0] - y).square().mean())
    for before, first in ((old, "1"), (saved, None)):
        found = diff(before, new, batches)
        assert found.first_drift == first
        got = found.summary.loc[["td_sq", "mse_new"], "value"].tolist()
        assert got == pytest.approx([0.25, error], rel=1e-5)
    found.save(tmp_path)
    assert "a single one by up to 0.5" in (tmp_path / "diff.html").read_text()
    with pytest.raises(InputError, match="99"):
        diff(saved[:99], new, iter(batches))


class PerToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(9, 1)

    def forward(self, input_ids, attention_mask):
        return self.embed(input_ids)[:, :, 0]


def test_the_padding_of_a_value_for_each_token_does_not_count():
    torch.manual_seed(0)
    old = PerToken()
    new = copy.deepcopy(old)
    new.embed.weight.data += torch.tensor([9.0, *[0.5] * 8])[:, None]
    batches = []
    for width in (4, 7):
        mask = torch.arange(width) < torch.randint(2, width + 1, (20, 1))
        batches.append(
            {"input_ids": mask * torch.randint(1, 9, mask.shape), "attention_mask": mask}
        )
    assert diff(old, new, batches).summary.loc["td_sq", "value"] == pytest.approx(0.25)


def test_the_side_with_nan_is_named_and_equal_infinities_are_no_change():
    with pytest.raises(InputError, match="new gives NaN"):
        diff(OLD, np.where(TRUTH > 120, np.nan, NEW))
    masked = np.column_stack([OLD, np.full(200, -np.inf)])
    assert diff(masked, masked).first_drift is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": np.array(["a", "b"] * 100)}, "true values as numbers"),
        ({"labels": np.ones((200, 2))}, "its label has 2"),
        ({"output": "logits"}, "applies to models that run"),
    ],
)
def test_labels_and_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        diff(OLD, NEW, **options)


def test_a_large_column_hides_no_small_one():
    share = RNG.uniform(0.2, 0.8, 200)
    other = np.where(np.arange(200) < 50, 1 - share.round(), share)
    found = diff(np.column_stack([1e6 * OLD, share]), np.column_stack([1e6 * OLD, other]))
    assert (found.decisions.changed, found.first_drift) == (50, "output")
    right = np.linalg.norm(other - share) / np.linalg.norm(share)
    assert found.summary.loc["column_change", "value"] == pytest.approx(right)
    assert f"A small column among them moved by {100 * right:.1f} % of its size" in str(found)


def test_the_rounding_of_small_columns_is_no_change():
    old = np.column_stack([1e6 * OLD, 1e-3 * NEW, np.zeros(200), 1e-9 * OLD])
    new = old.astype(np.float32) + np.array([0, 0, 1e-7, 1e-7]) * RNG.normal(size=(200, 1))
    found = diff(old, new)
    assert (found.decisions.changed, found.first_drift) == (0, None)


def test_a_list_of_detections_for_each_image_is_refused():
    class Detector(nn.Linear):
        def forward(self, rows):
            return [{"boxes": x.expand(5, 4)} for x in nn.functional.linear(rows, self.weight)]

    with pytest.raises(InputError, match="a row for each image"):
        diff(Detector(3, 4), Detector(3, 4), torch.randn(20, 3))


def test_a_changed_activation_is_not_blamed_on_the_next_layer_alone():
    old = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 1))
    new = copy.deepcopy(old)
    new[1] = nn.GELU()
    assert "at 2, layer 2 of 3, or just before it" in str(diff(old, new, torch.randn(40, 4)))


def test_columns_are_matched_without_the_words_that_a_table_adds():
    values = pd.DataFrame({"a": OLD, "b": NEW, "c": TRUTH})
    old, new = values.add_prefix("old_"), (values + 1).add_prefix("new_").iloc[:, [1, 2, 0]]
    found = diff(old, new, labels=values.add_suffix("_true").iloc[:, [2, 0, 1]]).summary["value"]
    assert found[["td_sq", "mse_old", "mse_new"]].tolist() == pytest.approx([1, 0, 1])
    with pytest.raises(InputError, match="do not say which belong together"):
        diff(old, values.set_axis(list("uvw"), axis=1))
