"""timm and torchvision models, against what those libraries build and feed under the same name."""

import numpy as np
import pytest
import timm
import torch
from loaded_models import PICTURES, close, read, read_blocks, saved
from torchvision import models

from repdiff import InputError


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def pre_logits(model, pictures, **changes):
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model) | changes)
    batch = torch.stack([*map(transform, pictures)])
    return model.eval().forward_head(model.forward_features(batch), pre_logits=True)


def test_a_timm_name_keeps_its_architecture_in_a_repository_that_it_shares(tmp_path):
    sizes = {"embed_dim": 8, "depth": 1, "num_heads": 2}
    name = "vit_base_patch32_clip_quickgelu_224.openai"
    quick = timm.create_model(name, **sizes)
    for weight in quick.blocks[0].mlp.parameters():
        weight.normal_()
    usual = timm.create_model(repository := name.replace("_quickgelu", ""), **sizes)
    usual.load_state_dict(quick.state_dict())
    timm.models.save_for_hf(usual, tmp_path, safe_serialization=True)
    assert (pre_logits(quick, PICTURES) - pre_logits(usual, PICTURES)).abs().max() > 1e-3
    for source, model in ((name, quick), (f"timm/{repository}", usual)):
        found, _ = read("timm", PICTURES, source=source, folder=tmp_path, arguments=sizes)
        close(found, pre_logits(model, PICTURES))


def test_a_timm_model_gets_images_of_its_own_channels_and_size(tmp_path):
    arguments = {"in_chans": 1, "img_size": 32}
    model = timm.create_model("deit_tiny_patch16_224", depth=1, **arguments)
    given = {
        "arguments": arguments | {"depth": 1},
        "file": saved(model.state_dict(), tmp_path / "w"),
    }
    # As timm's loader does, it takes the average of ImageNet's statistics.
    grey = {"input_size": (1, 32, 32), "mean": [0.449], "std": [0.226]}
    expected = pre_logits(model, [picture.convert("L") for picture in PICTURES], **grey)
    close(read("timm", PICTURES, source="deit_tiny_patch16_224", **given)[0], expected)


def test_a_timm_model_of_other_channels_gets_arrays_as_they_are(tmp_path):
    model, x = timm.create_model("test_resnet", in_chans=5).eval(), torch.randn(3, 5, 32, 32)
    given = {"arguments": {"in_chans": 5}, "file": saved(model.state_dict(), tmp_path / "w")}
    close(read("timm", x.numpy(), "output", source="test_resnet", **given)[0], model(x))
    with pytest.raises(InputError, match="it takes 5 channels"):
        read("timm", PICTURES, source="test_resnet", **given)


def test_a_checkpoint_in_half_precision_runs_in_it_when_asked(tmp_path):
    model, x = torch.nn.Linear(6, 4).bfloat16(), torch.randn(2, 6)
    given = {"source": "torch.nn:Linear", "arguments": {"in_features": 6, "out_features": 4}}
    given["file"] = saved(model.state_dict(), tmp_path / "w")
    (block,) = read_blocks("function", x.numpy(), ["output"], dtype="own", **given)
    np.testing.assert_array_equal(block.layers["output"], model(x.bfloat16()).float())
    close(read("function", x.numpy(), **given)[0], model.float()(x))


@pytest.mark.long
def test_a_checkpoint_that_was_tuned_from_torchvisions_weights_needs_transform_input(tmp_path):
    # What torchvision builds for its published weights: no auxiliary heads, and other statistics.
    tuned = models.googlenet(
        num_classes=3, aux_logits=False, transform_input=True, init_weights=False
    )
    x = torch.stack([*map(models.GoogLeNet_Weights.DEFAULT.transforms(), PICTURES)])
    given = {"source": "googlenet", "outputs": 3, "file": saved(tuned.state_dict(), tmp_path / "w")}
    arguments = {"init_weights": False}
    with pytest.raises(InputError, match="transform_input: true"):
        read("torchvision", PICTURES, "conv1", arguments=arguments, **given)
    arguments["transform_input"] = False
    found, _ = read("torchvision", PICTURES, "conv1", arguments=arguments, **given)
    close(found, tuned.eval().conv1(x).mean((2, 3)))
    arguments["transform_input"] = True
    found, _ = read("torchvision", PICTURES, "conv1", arguments=arguments, **given)
    close(found, tuned.conv1(tuned._transform_input(x)).mean((2, 3)))


@pytest.mark.long
@pytest.mark.parametrize("side", [384, 32])
def test_a_vision_transformer_of_torchvision_gets_the_size_of_its_checkpoint(
    tmp_path, monkeypatch, side
):
    # One narrow block stands in for the twelve of vit_b_16.
    whole, small = models.VisionTransformer, {"num_layers": 1, "hidden_dim": 12, "mlp_dim": 4}
    monkeypatch.setattr(
        models.vision_transformer, "VisionTransformer", lambda **k: whole(**k | small)
    )
    model, weights = models.vit_b_16(image_size=side).eval(), models.ViT_B_16_Weights
    published = weights.IMAGENET1K_SWAG_E2E_V1.transforms()
    transform = (
        published if side == 384 else weights.DEFAULT.transforms(crop_size=32, resize_size=36)
    )
    file, model.heads = saved(model.state_dict(), tmp_path / "w"), torch.nn.Identity()
    found, _ = read("torchvision", PICTURES, source="vit_b_16", file=file)
    close(found, model(torch.stack([*map(transform, PICTURES)])))


@pytest.mark.parametrize("holder", ["state_dict_ema", "model_ema"])
def test_a_checkpoint_of_timm_gives_its_averaged_weights(tmp_path, holder):
    last, averaged = (timm.create_model("test_resnet").eval() for _ in range(2))
    file = saved({"state_dict": last.state_dict(), holder: averaged.state_dict()}, tmp_path / "w")
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=averaged))
    found, _ = read("timm", PICTURES, "output", source="test_resnet", file=file)
    close(found, averaged(torch.stack([*map(transform, PICTURES)])))
