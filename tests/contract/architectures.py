"""The tiny architectures in which faults are planted. A new one is an entry in `ARCHITECTURES`."""

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import transformers
from contract import forms
from contract.forms import ARRAY, BARE_MODULE, FOLDER, FUNCTION, MODULE, ONNX, PROGRAM, TORCHSCRIPT
from contract.inputs import (
    GENERATED,
    PAIRS,
    PICTURES,
    PIXELS,
    REVERSED_VOCABULARY,
    ROWS,
    SEQUENCES,
    SIDE,
    SPECTRA,
    TABLE,
    TEXTS,
    TOKEN_IDS,
    VOCABULARY,
    WAVES,
    tokenizer,
)
from contract.specimens import Architecture
from torch import nn

WIDTH = 16
_BLOCK = {
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "attn_implementation": "eager",
}
_TOKENS = {"vocab_size": len(VOCABULARY), "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
_TEXT = _BLOCK | _TOKENS | {"max_position_embeddings": 40}
_VISION = _BLOCK | {"image_size": SIDE, "patch_size": 8}
_HALVES = {"d_model": WIDTH} | {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": WIDTH}.items()
}
_SOUND = _BLOCK | {
    "conv_dim": [8, 8],
    "conv_stride": [10, 8],
    "conv_kernel": [10, 8],
    "num_conv_pos_embeddings": 4,
    "num_conv_pos_embedding_groups": 2,
    "classifier_proj_size": 8,
}
_CLASSES = {"id2label": {0: "fox", 1: "cat", 2: "owl"}}


def pretrained(name, **config):
    """Return a function that builds a class of transformers with random weights."""

    def build():
        kind = getattr(transformers, name)
        return kind(kind.config_class(**config))

    return build


def _detector():
    sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
    config = {"backbone_config": transformers.ResNetConfig(**sizes), "num_queries": 4}
    return pretrained("DetrForObjectDetection", **config, **_HALVES, **_CLASSES)()


def _continue_greedily(model, preprocessor, inputs):
    """The logits of each step, with the most likely token fed back."""
    outputs = []
    for batch in inputs.encode(preprocessor, inputs.data):
        tokens = torch.full((len(next(iter(batch.values()))), 1), 2)
        for _ in range(GENERATED):
            logits = model(**batch, decoder_input_ids=tokens).logits
            tokens = torch.cat([tokens, logits[:, -1:].argmax(-1)], 1)
        outputs.append(logits)
    return outputs


def _reorder_classes(specimen):
    moved, order = specimen.copy(), [2, 0, 1]
    model = moved.model
    *_, head = (x for x in model.modules() if len(getattr(x, "weight", ())) == len(order))
    for weight in head.parameters():
        weight.data = weight.data[order]
    model.config.id2label = {at: _CLASSES["id2label"][was] for at, was in enumerate(order)}
    model.config.label2id = {name: at for at, name in model.config.id2label.items()}
    return moved


def _reorder_tokens(specimen):
    moved = replace(specimen.copy(), preprocessor=tokenizer(REVERSED_VOCABULARY))
    order = [VOCABULARY.index(token) for token in REVERSED_VOCABULARY]
    for table in (moved.model.get_input_embeddings(), moved.model.get_output_embeddings()):
        table.weight.data = table.weight.data[order]
    return moved


def _of_transformers(name, kind, build, inputs, *more_forms, **fields):
    return Architecture(name, kind, build, inputs, [FOLDER, *more_forms], **fields)


def _with_classes(name, kind, model, config, inputs, *more_forms):
    build = pretrained(model, **config, **_CLASSES)
    return _of_transformers(name, kind, build, inputs, *more_forms, reorder=_reorder_classes)


def _generating(name, model, config, inputs):
    build = pretrained(model, decoder_start_token_id=2, **_TOKENS, **config)
    fields = {"run": _continue_greedily, "options": {"generate": GENERATED}}
    return _of_transformers(name, "language", build, inputs, **fields)


_BERT = pretrained("BertModel", **_TEXT)
_LLAMA = pretrained("LlamaForCausalLM", **_TEXT)
_RERANKER = pretrained("ElectraForSequenceClassification", num_labels=1, embedding_size=8, **_TEXT)
_GPT2 = pretrained("GPT2LMHeadModel", **_TOKENS, n_embd=WIDTH, n_layer=1, n_head=2, n_positions=40)
_MULTILABEL = _TEXT | {"problem_type": "multi_label_classification"}
_T5 = {"d_model": WIDTH, "d_kv": 8, "d_ff": WIDTH, "num_layers": 1, "num_heads": 2}
_WHISPER = _HALVES | {
    "num_mel_bins": 8,
    "max_source_positions": 10,
    "max_target_positions": 16,
    "begin_suppress_tokens": None,
}
_CONVNEXT = {"num_stages": 1, "hidden_sizes": [8], "depths": [1]}
_SEGFORMER = {
    "num_encoder_blocks": 1,
    "depths": [1],
    "hidden_sizes": [8],
    "num_attention_heads": [1],
    "sr_ratios": [1],
    "decoder_hidden_size": 8,
}
_TRANSFORMERS = [
    _with_classes(
        "bert", "classifier", "BertForSequenceClassification", _TEXT, TEXTS, MODULE, ONNX
    ),
    _with_classes("gpt_neox", "classifier", "GPTNeoXForSequenceClassification", _TEXT, PAIRS),
    _with_classes("roberta", "multilabel", "RobertaForSequenceClassification", _MULTILABEL, TEXTS),
    _with_classes("tagger", "tagging", "BertForTokenClassification", _TEXT, TEXTS, ONNX),
    _with_classes("vit", "classifier", "ViTForImageClassification", _VISION, PICTURES, ONNX),
    _with_classes("convnext", "classifier", "ConvNextForImageClassification", _CONVNEXT, PICTURES),
    _with_classes("segformer", "tagging", "SegformerForSemanticSegmentation", _SEGFORMER, PICTURES),
    _with_classes("wav2vec2", "classifier", "Wav2Vec2ForSequenceClassification", _SOUND, WAVES),
    _of_transformers("masked_lm", "tagging", pretrained("BertForMaskedLM", **_TEXT), TEXTS),
    _of_transformers("reranker", "regression", _RERANKER, PAIRS, ONNX),
    _of_transformers("spans", "regression", pretrained("BertForQuestionAnswering", **_TEXT), PAIRS),
    _of_transformers("detr", "regression", _detector, PICTURES, MODULE),
    _of_transformers("encoder", "embedding", _BERT, TEXTS, MODULE, ONNX),
    _of_transformers("dinov2", "embedding", pretrained("Dinov2Model", **_VISION), PICTURES),
    _of_transformers("gpt2", "language", _GPT2, TEXTS, MODULE),
    _of_transformers(
        "llama", "language", _LLAMA, TEXTS, ONNX, forms.QUANTISED_FOLDER, reorder=_reorder_tokens
    ),
    _generating("t5", "T5ForConditionalGeneration", _T5, TEXTS),
    _generating("bart", "BartForConditionalGeneration", _HALVES, TEXTS),
    _generating("whisper", "WhisperForConditionalGeneration", _WHISPER, SPECTRA),
    Architecture(
        "qwen2",
        "language",
        pretrained("Qwen2ForCausalLM", num_key_value_heads=1, **_TEXT),
        TOKEN_IDS,
        [MODULE, forms.QUANTISED],
    ),
]


def _with_lora(build, task):
    import peft

    config = peft.LoraConfig(r=2, target_modules="all-linear", task_type=task)
    return peft.get_peft_model(build(), config)


def _load_saved(build, load):
    """sentence-transformers takes its model from a folder."""
    with tempfile.TemporaryDirectory() as folder:
        build().save_pretrained(folder)
        tokenizer().save_pretrained(folder)
        return load(folder)


def _sentence_model(folder):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

    modules = [Transformer(folder), Pooling(WIDTH, pooling_mode="max"), Dense(WIDTH, 8)]
    return SentenceTransformer(modules=modules, device="cpu")


def _cross_encoder(folder):
    from sentence_transformers import CrossEncoder

    return CrossEncoder(folder, device="cpu")


def _through_modules(output, model, preprocessor, inputs):
    """Run a model of sentence-transformers with the specimen's tokenizer in place of its own."""
    return [model(dict(batch))[output] for batch in inputs.encode(preprocessor, inputs.data)]


_PEFT = [forms.ADAPTER_FOLDER, forms.object_of("peft"), forms.MERGED]
_WRAPPED = [
    Architecture("lora", "language", partial(_with_lora, _LLAMA, "CAUSAL_LM"), TEXTS, _PEFT),
    Architecture(
        "lora_with_a_head",
        "classifier",
        partial(_with_lora, _TRANSFORMERS[1].build, "SEQ_CLS"),
        TEXTS,
        _PEFT[:2],
    ),
    Architecture(
        "sentences",
        "embedding",
        partial(_load_saved, _BERT, _sentence_model),
        TEXTS,
        [forms.SENTENCE_FOLDER, MODULE],
        partial(_through_modules, "sentence_embedding"),
    ),
    Architecture(
        "cross_encoder",
        "regression",
        partial(_load_saved, _RERANKER, _cross_encoder),
        PAIRS,
        [forms.SENTENCE_FOLDER, MODULE],
        partial(_through_modules, "scores"),
    ),
]


def _of_timm(name):
    import timm

    return timm.create_model(name, num_classes=3)


def _of_torchvision(name):
    import torchvision

    return torchvision.models.get_model(name, num_classes=10)


def _cifar_resnet():
    from repdiff.models.architectures.cifar_resnet import CifarResNet

    return CifarResNet(8, 3, 3)


def _by_name(adapter, source, build, *more_forms, **options):
    shipped = [forms.checkpoint_of(adapter, source, **options), *more_forms]
    return Architecture(f"{adapter}_{source}", "classifier", build, PIXELS, shipped)


_BY_NAME = [
    _by_name("timm", "test_resnet", partial(_of_timm, "test_resnet"), MODULE),
    _by_name("torchvision", "squeezenet1_1", partial(_of_torchvision, "squeezenet1_1")),
    _by_name("cifar_resnet", 8, _cifar_resnet, ONNX, **forms.OWN_PIXELS),
]


class Recurrent(nn.Module):
    """It returns its features before its logits."""

    def __init__(self):
        super().__init__()
        self.body, self.head = nn.GRU(6, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        features = self.body(x)[0][:, -1]
        return {"features": features, "logits": self.head(features)}


def _perceptron(outputs):
    return nn.Sequential(nn.Linear(6, 12), nn.BatchNorm1d(12), nn.Tanh(), nn.Linear(12, outputs))


def _convolutional():
    """Averaged over positions, the instance norm's output is the same whatever comes before it."""
    normalised = nn.Conv2d(3, 4, 3, 2), nn.InstanceNorm2d(4, affine=True)
    return nn.Sequential(*normalised, nn.ReLU(), nn.MaxPool2d(5), nn.Flatten(), nn.Linear(36, 3))


def _bigram():
    return nn.Sequential(nn.Embedding(len(VOCABULARY), 8), nn.Linear(8, len(VOCABULARY)))


def _of_torch(name, kind, build, inputs, *more_forms):
    return Architecture(name, kind, build, inputs, [BARE_MODULE, *more_forms])


_EXPORTS = (ONNX, TORCHSCRIPT, PROGRAM)
_TORCH = [
    _of_torch(
        "perceptron",
        "classifier",
        partial(_perceptron, 4),
        ROWS,
        FUNCTION,
        *_EXPORTS,
        ARRAY,
        forms.SHUFFLED_TABLE,
    ),
    _of_torch("convolutional", "classifier", _convolutional, PIXELS, *_EXPORTS),
    _of_torch("recurrent", "classifier", Recurrent, SEQUENCES),
    _of_torch("several_labels", "multilabel", partial(_perceptron, 4), ROWS, ONNX, ARRAY),
    _of_torch("values", "regression", partial(_perceptron, 2), ROWS, TORCHSCRIPT, ARRAY),
    _of_torch("projection", "embedding", partial(_perceptron, 8), ROWS, ONNX, ARRAY),
    _of_torch("frames", "tagging", partial(nn.Linear, 6, 3), SEQUENCES, ARRAY),
    _of_torch("bigram", "language", _bigram, TOKEN_IDS, TORCHSCRIPT),
]


def _fit(name):
    from sklearn import decomposition, ensemble, linear_model, pipeline, preprocessing

    x = TABLE.data
    names = np.array([*_CLASSES["id2label"].values()])[x[:, :3].argmax(1)]
    estimator, y = {
        "logistic": (linear_model.LogisticRegression(), names),
        "forest": (ensemble.RandomForestClassifier(3, random_state=0), names),
        "ridge": (linear_model.Ridge(), x[:, 0] - 2 * x[:, 1]),
        "pca": (decomposition.PCA(4), None),
    }[name]
    return pipeline.make_pipeline(preprocessing.StandardScaler(), estimator).fit(x, y)


def _reorder_estimator(specimen):
    moved = specimen.copy()
    for name in ("coef_", "intercept_", "classes_"):
        setattr(moved.model[-1], name, getattr(moved.model[-1], name)[[2, 0, 1]])
    return moved


def _of_scikit_learn(name, kind, method, reorder=None):
    def run(model, _, inputs):
        return [getattr(model, method)(inputs.data)]

    shipped = [forms.object_of("scikit_learn")]
    return Architecture(name, kind, partial(_fit, name), TABLE, shipped, run, reorder)


_SCIKIT_LEARN = [
    _of_scikit_learn("logistic", "classifier", "predict_proba", _reorder_estimator),
    _of_scikit_learn("forest", "classifier", "predict_proba"),
    _of_scikit_learn("ridge", "regression", "predict"),
    _of_scikit_learn("pca", "embedding", "transform"),
]

ARCHITECTURES = {x.name: x for x in (*_TRANSFORMERS, *_WRAPPED, *_BY_NAME, *_TORCH, *_SCIKIT_LEARN)}
