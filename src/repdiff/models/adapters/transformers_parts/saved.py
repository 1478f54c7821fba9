"""The tokenizer or image processor that was saved beside a module or an export.

transformers is imported only when there is one, since neither needs that library otherwise.
"""

from pathlib import Path
from typing import Any

from repdiff.errors import InputError
from repdiff.models.model import ModelHead, ModelInfo, Preprocessing
from repdiff.models.spec import ModelSpec, ModelUse

_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json", "vocab.txt", "vocab.json")
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


def has_preprocessing(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (*_TOKENIZER_FILES, *_PROCESSOR_FILES))


def read_vocabulary(folder: Path | str | None) -> dict[str, int] | None:
    """Read the id of each token, or return None if the folder has no tokenizer."""
    if folder is None:
        return None
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # Which of these it raises for missing files depends on the architecture.
    except (OSError, ValueError, TypeError):
        return None
    knows_words = len(tokenizer) > len(set(tokenizer.all_special_tokens))
    return tokenizer.get_vocab() if knows_words else None


def load_saved_preprocessing(
    folder: Path | str | None, config: Any, spec: ModelSpec, info: ModelInfo, use: ModelUse
) -> Preprocessing | None:
    """Texts cannot do without it. For images there may be none, and `image_size` replaces it."""
    if use.modality == "text" and folder is None:
        raise InputError(
            "it has no tokenizer, and the other model has none to lend. Save one beside it with "
            "save_pretrained, or give token ids as the data."
        )
    if folder is None or (use.modality == "image" and spec.image_size):
        return None
    from repdiff.models.adapters.transformers_parts import images, texts

    if use.modality == "image":
        return Preprocessing(images.load_processor(folder, config))
    # A decoder that classifies looks for the padding token of its config.
    has_padding = getattr(config, "pad_token_id", None) is not None
    classifies = has_padding and info.head is ModelHead.CLASSES
    return texts.load_tokenizer(spec, folder, config, classifies).as_preprocessing()
