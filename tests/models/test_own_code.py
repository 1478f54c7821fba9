"""Two folders are compared only if the code that they name is the same."""

import json

import pytest

from repdiff import InputError
from repdiff.models.own_code import refuse_different_code
from repdiff.models.spec import ModelSpec


def config(**auto_map):
    return json.dumps({"auto_map": auto_map})


FILES = {
    "config.json": config(AutoModelForCausalLM="own.Net"),
    "tokenizer_config.json": config(AutoTokenizer=["words.Slow", None]),
    "own.py": "from .layers import Block\nraise SystemExit",
    "layers.py": "from . import rotary",
    "rotary.py": "BASE = 10_000",
    "words.py": "",
}


def spec(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return ModelSpec(folder.name, "huggingface", source=str(folder), folder=folder)


@pytest.mark.parametrize(
    "change",
    [
        {"own.py": "raise SystemExit"},
        {"rotary.py": "BASE = 500_000"},
        {"words.py": "LOWER = True"},
        {"config.json": config(AutoModelForCausalLM="own.Other")},
        {"config.json": config(AutoModelForCausalLM="their/model--own.Net")},
        {"config.json": "{}", "tokenizer_config.json": "{}"},
    ],
)
def test_any_change_in_the_code_that_is_named_is_refused(change, tmp_path):
    specs = [spec(tmp_path / "old", FILES), spec(tmp_path / "new", FILES | change)]
    for given in (specs, specs[::-1], specs[:1]):
        with pytest.raises(InputError, match="module:function"):
            refuse_different_code(given, 2)


def test_a_script_that_no_config_names_and_a_name_without_its_file_do_not_count(tmp_path):
    same = [spec(tmp_path / name, FILES | {"train.py": name}) for name in "ab"]
    bare = [spec(tmp_path / "c", {"config.json": FILES["config.json"]}), spec(tmp_path / "d", {})]
    refuse_different_code(same, 2)
    refuse_different_code(bare, 2)
    with pytest.raises(InputError, match="code of its own"):
        refuse_different_code([same[0], bare[0]], 2)
