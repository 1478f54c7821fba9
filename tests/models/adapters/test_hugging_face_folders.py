"""Folders of transformers and sentence-transformers, against each sample alone in the library."""

import json

import numpy as np
import pytest
import torch
from loaded_models import PICTURES, close, read, read_blocks
from PIL import Image
from safetensors.torch import load_file, save_file

from repdiff import InputError, ReliabilityWarning, diff, extract

hf = pytest.importorskip("transformers")
# One worker then pays for importing the libraries' models.
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("transformers")]

TEXTS = ["a b c d e f", "b", "c a", "e e d", "f a b c"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[MASK]", *"abcdef", "[SEP]"]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 12}
VISION = SIZES | {"image_size": 16, "patch_size": 8}
T5 = {"vocab_size": len(WORDS), "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 2, "num_heads": 2}
BOTH_HALVES = {"d_model": 8} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 8}.items()
}
NO_TOKENS = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def words(**options):
    options = {"model_input_names": ["input_ids", "attention_mask"]} | options
    return hf.BertTokenizer(vocab={word: at for at, word in enumerate(WORDS)}, **options)


def keep(folder, model, *preprocessing):
    for part in (model.eval(), *preprocessing):
        part.save_pretrained(folder)
    return model


def features(folder, inputs, layer=None, **fields):
    return read("huggingface", inputs, layer, folder=folder, **fields)[0]


def each_text(function, **options):
    return torch.cat([function(**words()(text, return_tensors="pt", **options)) for text in TEXTS])


def states(model):
    return each_text(lambda **one: model(**one).last_hidden_state.mean(1))


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    "build",
    [
        lambda: hf.T5ForConditionalGeneration(hf.T5Config(**T5)),
        lambda: hf.T5EncoderModel(hf.T5Config(**T5)),
        lambda: hf.LongT5EncoderModel(hf.LongT5Config(local_radius=2, **T5)),
    ],
    ids=["whole", "encoder", "another encoder"],
)
def test_an_encoder_is_read_with_or_without_its_decoder(tmp_path, build):
    model = keep(tmp_path, build(), words())
    close(features(tmp_path, TEXTS), states(model.encoder))
    close(features(tmp_path, TEXTS, "final_layer_norm"), states(model.encoder))


def test_a_translator_needs_none_of_the_fixed_tables_that_its_file_leaves_out(tmp_path):
    config = hf.MarianConfig(vocab_size=len(WORDS), **NO_TOKENS, **BOTH_HALVES)
    model = keep(tmp_path, hf.MarianMTModel(config), words())
    close(features(tmp_path, TEXTS), states(model.get_encoder()))


def test_a_kind_of_model_that_borrows_anothers_code_is_read(tmp_path):
    config = hf.AutoConfig.for_model("internlm3", num_key_value_heads=2, pad_token_id=0, **TEXT)
    model = keep(tmp_path, hf.AutoModelForCausalLM.from_config(config), words())
    close(features(tmp_path, TEXTS), states(model.base_model))


def test_a_model_that_mixes_its_padding_in_gets_none(tmp_path):
    config = hf.ConvBertConfig(embedding_size=8, initializer_range=0.5, **TEXT)
    model = keep(tmp_path, hf.ConvBertModel(config), words())
    with pytest.warns(ReliabilityWarning, match="run without it"):
        close(features(tmp_path, TEXTS), states(model))


def test_a_language_model_needs_no_padding_token_and_gives_its_last_token(tmp_path):
    model = keep(tmp_path, hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT)), words(pad_token=None))
    close(features(tmp_path, TEXTS), states(model.model))
    last = each_text(lambda **one: model.model(**one).last_hidden_state[:, -1])
    close(features(tmp_path, TEXTS, pool="last"), last)


@pytest.mark.parametrize(
    ("config", "tokenizer"),
    [
        (lambda: hf.LlamaConfig(**TEXT), {}),
        (lambda: hf.LlamaConfig(**TEXT), {"pad_token": None, "eos_token": "[SEP]"}),
        (lambda: hf.LlamaConfig(**TEXT), {"pad_token": "[SEP]", "padding_side": "left"}),
        (lambda: hf.LlamaConfig(pad_token_id=3, **TEXT), {}),
        (
            lambda: hf.XLNetConfig(vocab_size=11, d_model=8, n_layer=1, n_head=2, d_inner=8),
            {"padding_side": "left"},
        ),
    ],
    ids=["only the tokenizer pads", "nothing pads", "the end pads", "they differ", "xlnet"],
)
def test_a_classifier_scores_each_text_as_it_does_alone(tmp_path, config, tokenizer):
    (config := config()).initializer_range = 0.5
    model = hf.AutoModelForSequenceClassification.from_config(config)
    keep(tmp_path, model, words(**tokenizer))
    blocks = read_blocks("huggingface", TEXTS, ["output"], folder=tmp_path, outputs=2)
    scores = each_text(lambda **one: model(**one).logits)
    close(np.concatenate([block.outputs for block in blocks]), scores)
    close(np.concatenate([block.layers["output"] for block in blocks]), states(model.base_model))


def paired(kind):
    text = TEXT | {"eos_token_id": 10, "bos_token_id": 2, "pad_token_id": 0}
    config = getattr(hf, f"{kind}Config")(text_config=text, vision_config=VISION, projection_dim=6)
    return getattr(hf, f"{kind}Model")(config)


@pytest.mark.parametrize(
    ("kind", "padding", "names"),
    [
        ("CLIP", False, ["input_ids", "attention_mask"]),
        ("ChineseCLIP", False, ["input_ids", "attention_mask"]),
        ("Siglip", "max_length", ["input_ids", "attention_mask"]),
        ("Siglip", "max_length", ["input_ids"]),
    ],
)
def test_a_paired_model_gives_its_embedding_of_images_or_of_texts(tmp_path, kind, padding, names):
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    tokenizer = words(model_input_names=names)
    model = keep(tmp_path, paired(kind), processor, tokenizer)
    pixels = processor(PICTURES, return_tensors="pt")
    close(features(tmp_path, PICTURES), model.get_image_features(**pixels).pooler_output)
    tower = model.vision_model(**pixels)
    close(features(tmp_path, PICTURES, "output[pooler_output]"), tower.pooler_output)
    alone = [tokenizer(text, padding=padding, max_length=12, return_tensors="pt") for text in TEXTS]
    embedded = [model.get_text_features(**one).pooler_output for one in alone]
    close(features(tmp_path, TEXTS), torch.cat(embedded))


def test_the_layers_of_a_paired_model_are_named_within_its_tower(tmp_path):
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    model = keep(tmp_path, paired("CLIP"), hf.CLIPProcessor(processor, words()))
    seen = model.vision_model(**processor(PICTURES, return_tensors="pt")).last_hidden_state
    close(features(tmp_path, PICTURES, "encoder.layers.1"), seen.mean(1))
    close(features(tmp_path, TEXTS, "final_layer_norm"), states(model.text_model))


def test_a_tower_that_was_saved_with_its_projection_gives_the_embedding(tmp_path):
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    model = hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(projection_dim=6, **VISION))
    own = keep(tmp_path, model, processor)(**processor(PICTURES, return_tensors="pt"))
    close(features(tmp_path, PICTURES), own.image_embeds)
    close(features(tmp_path, PICTURES, "encoder.layers.1"), own.last_hidden_state.mean(1))
    with pytest.raises(InputError, match="it takes images, and the data are texts"):
        features(tmp_path, TEXTS)


def test_a_language_model_that_sees_reads_texts_and_images(tmp_path):
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION), text_config=hf.LlamaConfig(**TEXT)
    )
    model = keep(tmp_path, hf.LlavaForConditionalGeneration(config), processor, words()).model
    close(features(tmp_path, TEXTS), states(model))
    seen = model.vision_tower(**processor(PICTURES, return_tensors="pt"))
    close(features(tmp_path, PICTURES), seen.last_hidden_state.mean(1))


def test_a_grey_model_gets_grey_images_and_arguments_change_its_config(tmp_path):
    processor = hf.ViTImageProcessor(size=16, image_mean=[0.4], image_std=[0.3])
    config = hf.ViTMAEConfig(num_channels=1, **VISION)
    model = keep(tmp_path, hf.ViTMAEModel(config), processor)
    model.config.mask_ratio = 0.0
    own = model(**processor([each.convert("L") for each in PICTURES], return_tensors="pt"))
    close(features(tmp_path, PICTURES, arguments={"mask_ratio": 0.0}), own[0].mean(1))
    with pytest.raises(InputError, match="Did you mean 'mask_ratio'"):
        features(tmp_path, PICTURES, arguments={"mask_rate": 0.0})


@pytest.mark.parametrize("canvas", [None, {"height": 64, "width": 64}], ids=["batch", "fixed"])
def test_images_that_a_processor_pads_give_what_each_gives_alone(tmp_path, canvas):
    backbone = hf.ResNetConfig(
        embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], out_features=["stage2"]
    )
    config = hf.DetrConfig(backbone_config=backbone, num_queries=16, init_std=0.5, **BOTH_HALVES)
    processor = hf.DetrImageProcessor(
        size={"shortest_edge": 32, "longest_edge": 64}, pad_size=canvas
    )
    model = keep(tmp_path, hf.DetrForObjectDetection(config), processor).model
    sizes = [(64, 32), (32, 48), (32, 32), (32, 32), (48, 32)]
    pictures = [PICTURES[n % 3].resize(size, Image.BICUBIC) for n, size in enumerate(sizes)]
    encoded, queries = [], []
    for picture in pictures:
        one = processor(picture, return_tensors="pt")
        real = one["pixel_mask"][0, ::8, ::8].flatten().bool()
        encoded.append((given := model(**one)).encoder_last_hidden_state[0, real].mean(0))
        queries.append(given.last_hidden_state[0].mean(0))
    close(features(tmp_path, pictures, "encoder"), torch.stack(encoded))
    if canvas is None:
        close(features(tmp_path, pictures), torch.stack(queries))


def waveforms(length):
    return np.random.default_rng(0).uniform(-1, 1, (3, length)).astype(np.float32)


@pytest.mark.parametrize("half", [False, True], ids=["whole", "encoder"])
def test_whisper_takes_frames_or_waveforms_and_its_padding_does_not_count(tmp_path, half):
    config = hf.WhisperConfig(
        vocab_size=4, num_mel_bins=4, max_source_positions=50, **NO_TOKENS, **BOTH_HALVES
    )
    extractor, model = hf.WhisperFeatureExtractor(4, chunk_length=1), hf.WhisperModel(config).eval()
    keep(tmp_path, model.encoder if half else model, extractor)
    frames = extractor(list(waves := waveforms(6400)), return_tensors="pt").input_features
    heard = model.encoder(frames).last_hidden_state
    close(features(tmp_path, frames.numpy()), heard.mean(1))
    # The waveforms fill 0.4 s of the second to which it pads them.
    close(features(tmp_path, waves), heard[:, :20].mean(1))
    with pytest.warns(ReliabilityWarning, match="hears only the first 1 s"):
        features(tmp_path, waveforms(17000))


def test_wav2vec2_gets_normalised_waveforms(tmp_path):
    convolutions = {"conv_dim": [4, 4], "conv_kernel": [10, 3], "conv_stride": [5, 4]}
    positions = {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
    config = hf.Wav2Vec2Config(**SIZES, **convolutions, **positions)
    extractor = hf.Wav2Vec2FeatureExtractor(sampling_rate=1000)
    model, waves = keep(tmp_path, hf.Wav2Vec2ForCTC(config), extractor), waveforms(400) / 9 + 0.5
    heard = model.wav2vec2(**extractor(list(waves), return_tensors="pt")).last_hidden_state
    close(features(tmp_path, waves), heard.mean(1))
    close(features(tmp_path, waves[:, None]), heard.mean(1))
    with pytest.raises(InputError, match="divide 16-bit ones"):
        features(tmp_path, (waves * 999).astype(np.int16))
    waves[1, 250:] = 0
    with pytest.warns(ReliabilityWarning, match="end in zeros"):
        features(tmp_path, waves)


def test_a_half_precision_folder_runs_in_float32_or_in_its_own_type(tmp_path):
    keep(tmp_path, hf.LlamaModel(hf.LlamaConfig(initializer_range=0.5, **TEXT)).bfloat16(), words())
    wide, own = (hf.AutoModel.from_pretrained(tmp_path, dtype=d) for d in (torch.float32, "auto"))
    close(features(tmp_path, TEXTS), states(wide))
    (block,) = read_blocks("huggingface", TEXTS[:1], ["output"], folder=tmp_path, dtype="own")
    expected = own(**words()(TEXTS[0], return_tensors="pt")).last_hidden_state.float().mean(1)
    close(block.layers["output"], expected)
    assert (expected - states(wide)[0]).abs().max() > 1e-3
    assert "bfloat16" in block.taken["output"]["precision"]


def test_a_quantised_folder_keeps_its_scales_and_an_unknown_method_is_refused(tmp_path):
    pytest.importorskip("accelerate")
    model = hf.LlamaModel(hf.LlamaConfig(initializer_range=0.5, **TEXT))
    keep(tmp_path, model, words())
    state = load_file(tmp_path / "model.safetensors")
    for name in [name for name in state if name.endswith("proj.weight")]:
        scale = state[name].abs().max() / 448
        state[name] = (state[name] / scale).to(torch.float8_e4m3fn)
        state[f"{name}_scale_inv"] = scale.view(1, 1)
        model.get_parameter(name).copy_(state[name].float() * scale)
    save_file(state, tmp_path / "model.safetensors")
    how = {"quant_method": "fp8", "weight_block_size": [8, 8], "dequantize": True}
    edit(tmp_path / "config.json", quantization_config=how)
    close(features(tmp_path, TEXTS), states(model))
    edit(tmp_path / "config.json", quantization_config={"quant_method": "next_years"})
    with pytest.raises(InputError, match="quantised by next_years"):
        features(tmp_path, TEXTS)


def without(folder, name):
    state = load_file(folder / "model.safetensors")
    save_file({key: state[key] for key in state.keys() - {name}}, folder / "model.safetensors")


@pytest.mark.filterwarnings("ignore::repdiff.ReliabilityWarning")
def test_a_diff_refuses_folders_that_differ_in_their_own_code_alone(tmp_path):
    model, folders = hf.BertModel(hf.BertConfig(**TEXT)), [tmp_path / "old", tmp_path / "new"]
    for folder in folders:
        keep(folder, model, words())
        (folder / "own.py").write_text("raise SystemExit")
        edit(folder / "config.json", auto_map={"AutoModel": "own.Model"})
    texts = [f"{a} {b}" for a in TEXTS for b in TEXTS]
    assert len(diff(*folders, texts).samples) == len(texts)
    (folders[1] / "own.py").write_text("raise SystemExit(2)")
    with pytest.raises(InputError, match=r"code of its own.*module:function"):
        diff(*folders, texts)


def test_a_folder_that_names_code_of_its_own_never_runs_it(tmp_path):
    model = keep(tmp_path, hf.BertModel(hf.BertConfig(**TEXT)), words())
    (tmp_path / "own.py").write_text("raise SystemExit")
    edit(tmp_path / "config.json", auto_map={"AutoModel": "own.Model"})
    with pytest.warns(ReliabilityWarning, match="names code of its own"):
        close(features(tmp_path, TEXTS), states(model))
    edit(tmp_path / "config.json", model_type="own")
    with pytest.raises(InputError, match="needs code of its own"):
        features(tmp_path, TEXTS)


@pytest.fixture
def embedder(tmp_path):
    """Its prompt counts for the tokens but not in their maximum, and a layer projects that."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules as models

    keep(tmp_path / "bert", hf.BertModel(hf.BertConfig(initializer_range=0.5, **TEXT)), words())
    modules = [
        models.Transformer(str(tmp_path / "bert"), max_seq_length=10),
        models.Pooling(8, "max", include_prompt=False),
        models.Dense(8, 5),
        models.Normalize(),
    ]
    prompt = {"prompts": {"ask": "f f "}, "default_prompt_name": "ask"}
    model = library.SentenceTransformer(modules=modules, device="cpu", **prompt)
    model.save(str(tmp_path / "embedder"), create_model_card=False)
    return model, tmp_path / "embedder"


def test_a_sentence_transformer_gives_what_it_encodes_and_its_transformers_layers(embedder):
    model, folder = embedder
    close(features(folder, TEXTS), model.encode(TEXTS))
    tokens = [each.mean(0) for each in model.encode(TEXTS, output_value="token_embeddings")]
    for layer in ("encoder.layer.1", "output[last_hidden_state]"):
        close(features(folder, TEXTS, layer), torch.stack(tokens))


def test_arguments_choose_a_sentence_transformers_prompt_and_width(embedder):
    model, folder = embedder
    arguments = {"prompts": {"mine": "a "}, "default_prompt_name": "mine", "truncate_dim": 3}
    close(features(folder, TEXTS, arguments=arguments), model.encode(TEXTS, prompt="a ")[:, :3])


def test_extract_gives_what_a_sentence_transformer_encodes_for_a_list_of_texts(embedder, tmp_path):
    model, _ = embedder
    model.truncate_dim = 3
    close(extract(model, TEXTS, "output", tmp_path / "f.zarr")["output"][:], model.encode(TEXTS))


def test_extract_reads_the_encoder_of_a_whole_t5_and_asks_for_the_decoders_input(tmp_path):
    model = hf.T5Model(hf.T5Config(**T5)).eval()
    batches = [dict(words()(TEXTS, padding=True, return_tensors="pt"))]
    found = extract(model, batches, "encoder", tmp_path / "f.zarr")
    close(found["encoder"][:], states(model.encoder))
    with pytest.raises(InputError, match="decoder"):
        extract(model, batches, "output", tmp_path / "g.zarr")


def test_a_sentence_transformer_that_sees_embeds_images_too(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    keep(tmp_path / "clip", paired("CLIP"), hf.CLIPProcessor(processor, words(model_max_length=12)))
    model = library.SentenceTransformer(str(tmp_path / "clip"), device="cpu")
    model.save(str(folder := tmp_path / "embedder"), create_model_card=False)
    close(features(folder, PICTURES), model.encode(PICTURES))
    close(features(folder, TEXTS), model.encode(TEXTS))


def test_a_sentence_model_without_a_transformer_gives_what_it_encodes(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    model = library.SentenceTransformer(modules=[StaticEmbedding(words(), embedding_dim=4)])
    model.save(str(tmp_path), create_model_card=False)
    close(features(tmp_path, TEXTS), model.encode(TEXTS))
    with pytest.raises(InputError, match="its arguments can only be prompts"):
        features(tmp_path, TEXTS, arguments={"hidden_act": "relu"})


def test_a_sentence_transformer_cuts_texts_as_its_library_does_and_says_so(embedder):
    (model, folder), long = embedder, [*TEXTS, "a b c d e f a"]
    with pytest.warns(ReliabilityWarning, match="only the first 10 tokens"):
        close(features(folder, long), model.encode(long))
    model.max_seq_length = 7
    with pytest.warns(ReliabilityWarning, match="only the first 7 tokens"):
        close(features(folder, long, max_tokens=7), model.encode(long))


def test_a_sentence_transformer_with_random_weights_or_foreign_code_is_refused(
    embedder, monkeypatch
):
    from repdiff.models.adapters import sentence_transformers

    _, folder = embedder
    without(folder, "encoder.layer.1.output.dense.weight")
    with pytest.raises(InputError, match="lacks 1 of the model's weights"):
        features(folder, TEXTS)
    (folder / "modules.json").write_text(json.dumps([{"path": "", "type": "own.Module"}]))
    with pytest.raises(InputError, match=r"needs the code of own\.Module"):
        features(folder, TEXTS)
    monkeypatch.setattr(sentence_transformers, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="pip install sentence-transformers"):
        features(folder, TEXTS)


def test_another_kind_of_sentence_model_runs_only_if_it_is_no_more_than_a_transformer(embedder):
    model, folder = embedder
    edit(folder / "config_sentence_transformers.json", model_type="SparseEncoder")
    with pytest.raises(InputError, match="holds a SparseEncoder"):
        features(folder, TEXTS)
    (file := folder / "modules.json").write_text(json.dumps(json.loads(file.read_text())[:1]))
    close(features(folder, TEXTS), states(model.transformers_model.eval()))
