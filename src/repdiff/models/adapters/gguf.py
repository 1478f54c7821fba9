"""Files of llama.cpp, which are known for models and not read."""

from pathlib import Path

from repdiff.errors import InputError
from repdiff.models.spec import ModelSpec, ResolvedModel


def resolve(spec: ModelSpec, scratch: Path) -> ResolvedModel:
    raise InputError(
        "it is a GGUF model, which repdiff does not read. Load it with transformers, as "
        "AutoModelForCausalLM.from_pretrained(folder, gguf_file=name), and give that model."
    )
