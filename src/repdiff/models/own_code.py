"""The code that a Hugging Face folder names under `auto_map`. It is read, and never run."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from repdiff.errors import InputError
from repdiff.models.spec import ModelSpec

# As transformers finds the other files that a module needs.
_RELATIVE_IMPORT = re.compile(rb"^\s*(?:from|import)\s+\.(\S*)(?:\s+import\s+([\w, ]+))?", re.M)


def refuse_different_code(specs: Sequence[ModelSpec], sides: int) -> None:
    """Refuse a folder's own code, unless all `sides` of a comparison have the same.

    The classes of transformers run in its place, so a change in that code would go unseen.
    """
    # An export holds what that code computed.
    codes = [_own_code(x.folder) if x.folder and x.adapter != "onnx" else {} for x in specs]
    for spec, code in zip(specs, codes, strict=True):
        if code and codes.count(code) < sides:
            raise InputError(
                f"{spec.title} has code of its own (auto_map), and the other model does not have "
                "the same. repdiff never runs such code, so it would miss that difference. If you "
                "trust the code, load each model in a function of yours, and give that as "
                "module:function."
            )


def named_classes(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each `module.Class` that the configs of a model or its preprocessing name, by role."""
    for file in sorted(folder.glob("*config.json")):
        config = json.loads(text) if b'"auto_map"' in (text := file.read_bytes()) else {}
        named = config.get("auto_map") or {}
        # A tokenizer has a slow and a fast class, and old ones list nothing else.
        for role, classes in (named if isinstance(named, dict) else {"": named}).items():
            for each in filter(None, [classes] if isinstance(classes, str) else classes):
                yield role, each


def _own_code(root: Path) -> dict[tuple[str, str], bytes]:
    """Return the classes that are named, and the files that they need.

    A class of another repository is known by its name. One whose file is absent is no code at all.
    """
    code: dict[tuple[str, str], bytes] = {}
    # sentence-transformers may keep its transformer in a folder of its own.
    for folder in (root, *sorted(root.glob("*Transformer"))):
        for role, name in named_classes(folder):
            files = {} if "--" in name else _with_imports(folder, name.rpartition(".")[0])
            if files or "--" in name:
                code[role, name] = b""
                code |= {("file", module): text for module, text in files.items()}
    return code


def _with_imports(folder: Path, module: str) -> dict[str, bytes]:
    files, wanted = {}, [module]
    for name in wanted:
        file = folder / f"{name.replace('.', '/').strip('/')}.py"
        if name not in files and file.is_file():
            files[name] = file.read_bytes()
            for source, members in _RELATIVE_IMPORT.findall(files[name]):
                wanted += (source or members).decode().replace(",", " ").split()
    return files
