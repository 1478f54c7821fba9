"""A CrossEncoder of sentence-transformers, which scores pairs of texts as its `predict` does."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.plan import Declaration
from repdiff.extraction.results import LOGITS
from repdiff.models.modalities import Inputs
from repdiff.models.model import Model, ModelHead, ModelInfo, Preprocessing
from repdiff.models.network import wrap_network
from repdiff.models.sentence_pooling import list_modules, model_type
from repdiff.models.spec import ModelSpec, ModelUse
from repdiff.readers.file_errors import require_extra
from repdiff.samples.texts import TextPair


def is_cross_encoder(model: Any) -> bool:
    library = sys.modules.get("sentence_transformers")
    return library is not None and isinstance(model, library.CrossEncoder)


def holds_cross_encoder(folder: Path) -> bool:
    """Check for one that was saved as modules. An older one is a plain model of transformers."""
    return (folder / "modules.json").is_file() and model_type(folder) == "CrossEncoder"


def read_folder(folder: Path, spec: ModelSpec) -> Any:
    require_extra(folder, "sentence_transformers", "sentence-transformers")
    from sentence_transformers import CrossEncoder

    from repdiff.models.adapters.transformers_parts import pretrained

    # These refuse a folder that needs code of its own.
    list_modules(folder)
    pretrained.read_config(folder, {})
    options = pretrained.loading_options(spec)
    model = CrossEncoder(str(folder), device="cpu", local_files_only=True, model_kwargs=options)
    # The library does not say which weights it left random. Mapping the file again is quick.
    whole: Any = model.model
    _, report = type(whole).from_pretrained(folder, config=whole.config, output_loading_info=True)
    pretrained.check_weights(folder, whole, whole, report["missing_keys"])
    return model


def describe(spec: ModelSpec, model: Any) -> ModelInfo:
    from repdiff.models.adapters.transformers_parts.heads import describe_scores

    info = ModelInfo(spec.title, scores="logits", read_vocabulary=model.tokenizer.get_vocab)
    if model.num_labels == 1:
        return replace(
            info, kind="regression", head=ModelHead.VALUES, activation=model.activation_fn
        )
    return describe_scores(info, model.config, model.activation_fn)


def load(model: Any, spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """Layers are named as they are in the model of transformers that it holds."""

    def prepare(inputs: Inputs) -> dict[str, Tensor]:
        if not isinstance(inputs[0], TextPair):
            raise InputError(
                "it scores pairs of texts. Give a list of pairs, or two columns, as in "
                "pairs.csv:query,document."
            )
        prompt = model.prompts.get(model.default_prompt_name)
        features = model.preprocess([(x.first, x.second) for x in inputs], prompt=prompt)
        return {name: x for name, x in features.items() if isinstance(x, Tensor)}

    root = model.model.base_model if use.head is ModelHead.NONE else model.model
    tokens = Preprocessing(prepare, model.tokenizer, model.max_seq_length, ("attention_mask",))
    scorer = _Scorer(model)
    # The user's own model stays where it is, as any module does.
    spec = replace(spec, source=scorer) if spec.folder is None else spec
    declared = Declaration(root, whole_output=use.head is not ModelHead.NONE)
    return wrap_network(scorer, spec, info, use, tokens, declared)


class _Scorer(nn.Module):
    """It takes what a tokenizer gives, and returns the scores before their activation."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, **features: Tensor) -> dict[str, Tensor]:
        return {LOGITS: self.model(features)["scores"]}
