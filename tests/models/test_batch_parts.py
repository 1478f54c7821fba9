"""What one model reads of a batch reaches an export that takes it, or is refused."""

import pytest
import torch
from torch import nn

import repdiff
from repdiff import InputError

pytest.importorskip("onnxruntime")

from exported_models import export

torch.manual_seed(0)
MASK = (torch.arange(6) < torch.tensor([6, 4, 5, 6, 3, 6, 5, 4])[:, None]).long()
IDS, TYPES = torch.randint(1, 9, MASK.shape) * MASK, (torch.arange(6) > 1) * MASK
WORDS, SEGMENTS = nn.Embedding(9, 3), nn.Embedding(2, 3)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.segments = WORDS, SEGMENTS

    def forward(self, input_ids, attention_mask, segment_ids):
        return (
            (self.words(input_ids) + self.segments(segment_ids)) * attention_mask[..., None]
        ).sum(1)


class Unnamed(Reader):
    def forward(self, a, b, c):
        return super().forward(a, b, c)


class Optional(Reader):
    def forward(self, input_ids, attention_mask=None, segment_ids=None):
        segment_ids = 0 * input_ids if segment_ids is None else segment_ids
        return super().forward(input_ids, attention_mask, segment_ids)


class Swapped(Reader):
    def forward(self, input_ids, segment_ids, attention_mask):
        return super().forward(input_ids, attention_mask, segment_ids)


LOGITS = Reader()(IDS, MASK, TYPES).detach()


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    inputs = {"input_ids": IDS, "token_type_ids": TYPES, "attention_mask": MASK}
    file = tmp_path_factory.mktemp("parts") / "m.onnx"
    return export(file, Swapped(), inputs, call=lambda model, *parts: model(*parts))


def same(old, new, batch):
    found = repdiff.diff(old, new, [batch], kind="classifier", layers="output", scores="logits")
    return found.summary.loc["kl", "value"] < 1e-9


def test_the_parts_of_a_tuple_reach_each_model_by_the_names_of_one_that_requires_them(graph):
    assert same(Reader(), graph, (IDS, MASK, TYPES))
    assert same(graph, Swapped(), (IDS, TYPES, MASK))
    assert same(Reader(), Optional(), (IDS, MASK, TYPES))


def test_an_export_takes_a_key_of_the_same_meaning(graph):
    assert same(LOGITS, graph, {"input_ids": IDS, "input_mask": MASK, "segment_ids": TYPES})


def test_a_part_that_may_be_an_input_of_the_export_is_refused(graph):
    with pytest.raises(InputError, match=r"reads the part 'c'.*as dictionaries"):
        same(Unnamed(), graph, (IDS, MASK, TYPES))
    with pytest.raises(InputError, match=r"may be token_type_ids.*as dictionaries"):
        same(LOGITS, graph, (IDS, MASK, TYPES))


def test_models_that_take_a_tuple_in_different_orders_are_refused():
    with pytest.raises(InputError, match="no tuple fits both"):
        same(Reader(), Swapped(), (IDS, MASK, TYPES))


def test_a_mask_keeps_its_place_before_another_input_of_an_export(tmp_path):
    inputs = {"input_ids": IDS, "attention_mask": MASK, "speaker": TYPES}
    file = export(tmp_path / "m.onnx", Reader(), inputs, call=lambda model, *parts: model(*parts))
    assert same(LOGITS, file, (IDS, MASK, TYPES))


def test_an_export_with_a_further_input_takes_its_mask_under_another_key(tmp_path):
    inputs = {"input_ids": IDS, "input_mask": MASK, "speaker": TYPES}
    file = export(tmp_path / "m.onnx", Reader(), inputs, call=lambda model, *parts: model(*parts))
    assert same(LOGITS, file, {"speaker": TYPES, "input_ids": IDS, "attention_mask": MASK})
