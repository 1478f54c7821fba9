"""What sentence-transformers does around a transformer, for a network that is only the latter."""

import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from repdiff.errors import InputError
from repdiff.extraction.batches import BatchCaller
from repdiff.extraction.modes import input_type
from repdiff.extraction.results import find_output, real_outputs
from repdiff.extraction.texts import EMBEDDING
from repdiff.readers.file_errors import require_extra

_MODULES = "modules.json"
_STATES = (EMBEDDING, "token_embeddings", "last_hidden_state")


@dataclass(frozen=True)
class SentencePooling:
    """All of a SentenceTransformer but its transformer and tokenizer.

    Attributes:
        modules: those that follow the transformer, such as pooling, projection and normalisation.
        prompt: goes before each text.
        width: embeddings are cut to this.
    """

    modules: Sequence[nn.Module]
    prompt: str = ""
    max_tokens: int | None = None
    width: int | None = None
    lower_case: bool = False

    @classmethod
    def of(cls, model: Any) -> "SentencePooling":
        prompt = model.prompts.get(model.default_prompt_name) or ""
        lower_case = getattr(model[0], "do_lower_case", False)
        return cls([*model][1:], prompt, model.max_seq_length, model.truncate_dim, lower_case)

    def with_prompt(self, tokenize: Callable[[Any], Any], tokenizer: Any, texts: Any) -> Any:
        """Tokenize texts as `encode` does. Some poolings leave out the prompt's tokens."""
        if self.prompt or self.lower_case:
            texts = [self.prompt + text for text in texts]
        batch = dict(tokenize([text.lower() for text in texts] if self.lower_case else texts))
        if self.prompt:
            ids = tokenizer(self.prompt.lower() if self.lower_case else self.prompt)["input_ids"]
            batch["prompt_length"] = len(ids) - (ids[-1] in tokenizer.all_special_ids)
        return batch


class PooledNetwork(nn.Module):
    """A transformer, followed by the pooling and projection of a SentenceTransformer.

    `output` is the user's choice among the transformer's outputs, if there is one. After a pass,
    `outputs` names the one that was taken, and then the others.
    """

    def __init__(
        self, transformer: Any, pooling: SentencePooling, output: str | int | None
    ) -> None:
        super().__init__()
        self.transformer, self.width, self.chosen = transformer, pooling.width, output
        # A copy, since the model that lends them may run on another device.
        self.pooling = deepcopy(nn.ModuleList(pooling.modules))
        self.outputs: list[str] = []

    def forward(self, batch: dict[str, Any]) -> Any:
        caller = BatchCaller(self.transformer, batch["input_ids"].device)
        result = replace(caller, dtype=input_type(caller.module)).make_call(batch).run()
        outputs = real_outputs(result)
        chosen = None if self.chosen is None else find_output(result, self.chosen)
        if (name := chosen if chosen in outputs else _find_states(outputs)) is None:
            return result
        self.outputs = list(dict.fromkeys([name, *outputs]))
        embedding = self._embed(outputs[name], batch)
        return {str(self.chosen): embedding} if name == chosen else embedding

    def _embed(self, states: Tensor, batch: dict[str, Any]) -> Tensor:
        """What has no axis of tokens is an embedding already."""
        if states.ndim == 3:
            # A projection has a precision of its own.
            dtype = next((weight.dtype for weight in self.pooling.parameters()), states.dtype)
            features = batch | {"token_embeddings": states.to(batch["input_ids"].device, dtype)}
            for module in self.pooling:
                features = module(features)
            states = features[EMBEDDING]
        return states[..., : self.width]


def has_pooling(folder: Path) -> bool:
    """Check whether the folder holds a model that gives one embedding for each sample."""
    return (folder / _MODULES).is_file() and model_type(folder) == "SentenceTransformer"


def model_type(folder: Path) -> str:
    """Name the class of sentence-transformers that saved the folder."""
    about = _read_json(folder / "config_sentence_transformers.json")
    return about.get("model_type") or "SentenceTransformer"


def list_modules(folder: Path) -> list[dict[str, str]]:
    """List each module's `type` and `path`, unless one needs code from outside the library."""
    modules = json.loads((folder / _MODULES).read_bytes())
    for kind in (module["type"] for module in modules):
        if not kind.startswith("sentence_transformers."):
            raise InputError(
                f"{folder} needs the code of {kind}, which repdiff never runs. If you trust that "
                "code, load the model in a function of yours, and name that under `function`."
            )
    return modules


def read_pooling(folder: Path | None) -> SentencePooling | None:
    """Read a folder that need not have its transformer's weights. Most have no pooling."""
    if folder is None or not has_pooling(folder):
        return None
    require_extra(folder / _MODULES, "sentence_transformers", "sentence-transformers")
    from sentence_transformers.util import import_from_string

    first, *later = list_modules(folder)
    kinds: list[Any] = [import_from_string(module["type"]) for module in later]
    about = _read_json(folder / "config_sentence_transformers.json")
    about_texts = _read_json(folder / first["path"] / "sentence_bert_config.json")
    return SentencePooling(
        [
            kind.load(str(folder), subfolder=module["path"], local_files_only=True)
            for kind, module in zip(kinds, later, strict=True)
        ],
        (about.get("prompts") or {}).get(about.get("default_prompt_name")) or "",
        about_texts.get("max_seq_length"),
        about.get("truncate_dim"),
        about_texts.get("do_lower_case", False),
    )


def _find_states(outputs: dict[str, Tensor]) -> str | None:
    """Find the output by its name, or as the only one with an axis of tokens, or the only one."""
    if named := [name for name in _STATES if name in outputs]:
        return named[0]
    states = [name for name, each in outputs.items() if each.ndim == 3] or [*outputs]
    return states[0] if len(states) == 1 else None


def _read_json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.is_file() else {}
