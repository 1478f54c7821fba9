"""The tokenizer, image processor or feature extractor that was saved with a module or an export.

transformers is imported only when there is one, since neither needs that library otherwise.
"""

import json
from pathlib import Path
from typing import Any

from repdiff.models import hub
from repdiff.models.model import ModelInfo, Preprocessing
from repdiff.models.spec import ModelSpec, ModelUse
from repdiff.readers.file_errors import require_extra

_TOKENIZER = ("tokenizer_config.json", "tokenizer.json")
# Older folders have only these, which the model's config tells how to read.
_VOCABULARY = (
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "tokenizer.model",
    "sentencepiece.bpe.model",
)
_PROCESSOR = ("preprocessor_config.json", "processor_config.json")


def has_preprocessing(folder: Path | str) -> bool:
    """Check for that of any modality. The config of a timm model holds its own."""
    if has_tokenizer(folder) or _find_file(folder, _PROCESSOR):
        return True
    config = _find_file(folder, ("config.json",))
    return config is not None and b'"pretrained_cfg"' in config.read_bytes()


def has_tokenizer(folder: Path | str) -> bool:
    """Check a folder, or the repository of the hub that has this name."""
    if _find_file(folder, _TOKENIZER):
        return True
    return bool(_find_file(folder, _VOCABULARY) and _find_file(folder, ("config.json",)))


def read_vocabulary(folder: Path | str | None) -> dict[str, int] | None:
    """Read the id of each token, or return None if the folder lists no tokens."""
    if (tokenizer := read_tokenizer(folder)) is not None:
        return tokenizer.get_vocab()
    if not isinstance(folder, Path) or has_tokenizer(folder):
        return None
    if (file := folder / "vocab.txt").is_file():
        tokens = file.read_text(encoding="utf-8").removesuffix("\n").split("\n")
        return {token: at for at, token in enumerate(tokens)}
    listed = json.loads(file.read_bytes()) if (file := folder / "vocab.json").is_file() else None
    return listed if isinstance(listed, dict) else None


def read_tokenizer(folder: Path | str | None) -> Any:
    """Load the folder's tokenizer, or return None if it has none."""
    if folder is None or not has_tokenizer(folder):
        return None
    require_extra(f"the tokenizer in {folder}", "transformers", "transformers")
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # The fault is reported where the tokenizer is loaded for use. Token ids as data need none.
    except (OSError, ValueError, TypeError):
        return None
    knows_words = len(tokenizer) > len(set(tokenizer.all_special_tokens))
    return tokenizer if knows_words else None


def read_processor(folder: Path | str | None) -> dict[str, Any] | None:
    """Read the settings of the folder's image processor or feature extractor, if it has one."""
    if folder is None or (file := _find_file(folder, _PROCESSOR)) is None:
        return None
    about = json.loads(file.read_bytes())
    about = about.get("image_processor") or about.get("feature_extractor") or about
    return {name: x for name, x in about.items() if not name.endswith(("_type", "_class"))}


def load_saved_preprocessing(
    folder: Path | str | None,
    config: Any,
    spec: ModelSpec,
    info: ModelInfo,
    use: ModelUse,
    argument: str,
) -> Preprocessing | None:
    """Load the folder's preprocessing for these inputs, or return None if it has none.

    `image_size` sets the size of an image processor. Sound goes to the model's `argument`.
    """
    if folder is None or not _preprocesses(folder, use.modality):
        return None
    require_extra(f"the preprocessing in {folder}", "transformers", "transformers")
    from repdiff.models.adapters.transformers_parts import images, sounds, texts

    if use.modality == "image":
        prepare = images.load_processor(folder, config, spec.image_size)
        apart = images.keeps_proportions(prepare)
        return Preprocessing(prepare, fixed_padding=True, split_by_size=apart)
    if use.modality == "audio":
        prepare = sounds.FeatureExtractor(spec.title, folder, argument)
        return Preprocessing(prepare, fixed_padding=True)
    # A decoder that classifies looks for the padding token of its config.
    config = config and config.get_text_config()
    has_padding = getattr(config, "pad_token_id", None) is not None
    classifies = has_padding and info.has_row
    return texts.load_tokenizer(spec, folder, config, classifies).as_preprocessing()


def _preprocesses(folder: Path | str, modality: str) -> bool:
    if modality == "text":
        return has_tokenizer(folder)
    if (file := _find_file(folder, _PROCESSOR)) is None:
        return False
    hears = "sampling_rate" in file.read_text(encoding="utf-8")
    return hears == (modality == "audio")


def _find_file(folder: Path | str, names: tuple[str, ...]) -> Path | None:
    if Path(folder).is_dir():
        return next((file for name in names if (file := Path(folder, name)).is_file()), None)
    return next(filter(None, (hub.find_file(str(folder), name) for name in names)), None)
