"""Models of the sentence-transformers library, with their pooling, projection and prompt."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from repdiff.errors import InputError
from repdiff.extraction.plan import Declaration
from repdiff.models.adapters import peft
from repdiff.models.adapters.transformers_parts.pretrained import (
    check_weights,
    list_unused,
    loading_options,
    read_config,
)
from repdiff.models.adapters.transformers_parts.texts import require_texts, warn_if_truncated
from repdiff.models.images import pillow_images
from repdiff.models.modalities import Inputs
from repdiff.models.model import Model, ModelInfo, Preprocessing
from repdiff.models.network import wrap_network
from repdiff.models.sentence_pooling import has_pooling, list_modules, model_type
from repdiff.models.spec import ModelSpec, ModelUse

# Of a model's `arguments`, these go to the library, and the others change its transformer's config.
_KEYWORDS = ("prompts", "default_prompt_name", "truncate_dim")


def holds_embedder(folder: Path) -> bool:
    """Check whether the folder holds a model that gives one embedding for each sample.

    The library's other models are run by transformers, so they must be no more than a transformer.
    """
    if has_pooling(folder) or not (folder / "modules.json").is_file():
        return has_pooling(folder)
    if len(list_modules(folder)) > 1:
        raise InputError(
            f"{folder} holds a {model_type(folder)} of sentence-transformers, whose modules after "
            "the transformer repdiff does not run. Save its outputs, and compare those."
        )
    return False


def load_folder(folder: Path, spec: ModelSpec, info: ModelInfo, use: ModelUse) -> Model:
    """Layers are named from its transformer, as they are in the model that it was made from."""
    if find_spec("sentence_transformers") is None:
        raise InputError(
            "it is a sentence-transformers model, whose embedding only that library gives. Run: "
            "pip install sentence-transformers"
        )
    from sentence_transformers import SentenceTransformer

    modules = list_modules(folder)
    first = folder / modules[0]["path"]
    own = {name: value for name, value in spec.arguments.items() if name in _KEYWORDS}
    changes = {name: value for name, value in spec.arguments.items() if name not in own}
    config = None
    if modules[0]["type"].endswith(".Transformer"):
        config = _read_transformers_config(first, spec, changes)
    if changes and config is None:
        raise InputError(f"its arguments can only be {', '.join(_KEYWORDS)}. Remove the others.")
    model = SentenceTransformer(
        str(folder),
        device="cpu",
        local_files_only=True,
        model_kwargs=loading_options(spec),
        config_kwargs=changes,
        **own,
    )
    part: Any = None if config is None else model.transformers_model
    if config is not None:
        # The library does not say which weights it left random. Mapping the file again is quick.
        _, report = type(part).from_pretrained(
            first, config=part.config, dtype=config.dtype, output_loading_info=True
        )
        check_weights(folder, part, part, report["missing_keys"])
        info = replace(info, weights_left_out=list_unused(report))
        model[0].register_forward_hook(_add_hidden_state)
    if spec.max_tokens:
        model.max_seq_length = min(spec.max_tokens, model.max_seq_length or spec.max_tokens)
    sees = use.modality == "image" and "image" in getattr(model, "modalities", ())
    prepare: Any = pillow_images if sees else _CheckedTexts(spec.title, model, part is not None)
    preprocessing = Preprocessing(prepare, sentence_model=model)
    return wrap_network(model, spec, info, use, preprocessing, Declaration(part, whole_output=True))


@dataclass(frozen=True)
class _CheckedTexts:
    """Passes texts on to the library, and warns in the name of `title` if that `truncates` any."""

    title: str
    model: Any
    truncates: bool

    def __call__(self, inputs: Inputs) -> list[Any]:
        texts, model = require_texts(inputs), self.model
        if self.truncates and (limit := model.max_seq_length):
            prompt = model.prompts.get(model.default_prompt_name or "") or ""
            # A token has at least one byte, and a few more tokens mark the text's ends.
            long = [prompt + text for text in texts if len((prompt + text).encode()) > limit - 8]
            warn_if_truncated(self.title, model.tokenizer, long, limit)
        return texts


def _read_transformers_config(folder: Path, spec: ModelSpec, changes: dict[str, Any]) -> Any:
    """The library applies an adapter itself, once the base model is in the hub's cache."""
    if not peft.holds_adapter(folder):
        return read_config(folder, changes)
    with TemporaryDirectory(prefix="repdiff-") as scratch:
        base = peft.find_base(folder, None if spec.in_config else Path(scratch))
        return read_config(base, changes)


def _add_hidden_state(module: Any, args: Any, features: dict[str, Any]) -> None:
    """Let `output[last_hidden_state]` mean what it does for the transformer alone."""
    if "token_embeddings" in features:
        features["last_hidden_state"] = features["token_embeddings"]
