"""What is fetched from a repository, and what is said when that fails."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from huggingface_hub.utils import filter_repo_objects
from loopback import Answer, serving

from repdiff import InputError
from repdiff.models import hub
from repdiff.models.loading import resolve_model
from repdiff.models.naming import parse_model

COMMIT = "c" * 40


def fetched(tmp_path, monkeypatch, files, **options):
    """The files that were downloaded, after checking that those are the ones copied."""
    snapshot, out = tmp_path / COMMIT, tmp_path / "out"

    def client(name, revision, tqdm_class, **patterns):
        snapshot.mkdir(exist_ok=True)
        for path in filter_repo_objects(files, **patterns):
            (snapshot / path).parent.mkdir(parents=True, exist_ok=True)
            (snapshot / path).write_text(json.dumps(files[path]))
        return snapshot

    monkeypatch.setattr(hub, "snapshot_download", client)
    for folder in (snapshot, out):
        shutil.rmtree(folder, ignore_errors=True)
    assert hub.fetch("our/model", None, out, **options)["commit"] == COMMIT
    downloaded, copied = (
        {file.relative_to(folder).as_posix() for file in folder.rglob("*.*")}
        for folder in (snapshot, out)
    )
    assert downloaded == copied
    return copied


def test_the_modules_of_a_sentence_model_are_fetched_but_no_code_or_second_copy(
    tmp_path, monkeypatch
):
    descriptions = {
        "modules.json": [{"path": path} for path in ("", "1_Pooling", "2_Router", "3_Normalize")],
        "2_Router/router_config.json": {"types": {"query_0_Dense": ""}},
        **dict.fromkeys(["config.json", "vocab.txt", "1_Pooling/config.json"]),
    }
    weights = ["model.safetensors", "2_Router/query_0_Dense/pytorch_model.bin"]
    others = ["pytorch_model.bin", "modeling.py", "onnx/config.json", "step-9/model.safetensors"]
    files = descriptions | dict.fromkeys(weights + others)
    assert fetched(tmp_path, monkeypatch, files) == {*descriptions, *weights}
    assert fetched(tmp_path, monkeypatch, files, weights=False) == {*descriptions}


def test_code_that_a_config_names_is_fetched_for_a_diff_to_compare(tmp_path, monkeypatch):
    files = {"config.json": {"auto_map": {"AutoModel": "own.Net"}}, "model.safetensors": ""}
    assert "own.py" in fetched(tmp_path, monkeypatch, files | {"own.py": ""}, at_once=True)
    assert "own.py" not in fetched(tmp_path, monkeypatch, files | {"own.py": ""})


def test_a_repository_without_weights_or_with_a_module_outside_it_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Name a PyTorch model"):
        fetched(tmp_path, monkeypatch, {"config.json": {}, "model.onnx": ""})
    with pytest.raises(InputError, match="outside itself"):
        fetched(tmp_path, monkeypatch, {"modules.json": [{"path": "../elsewhere"}]})


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [
        (404, "RevisionNotFound", "Check the name, the revision"),
        (
            403,
            "GatedRepo",
            "is gated. Ask for access at https://huggingface.co/our/model, and then",
        ),
        (
            401,
            "RepoNotFound",
            "is private or does not exist. Check the name. If it is private, run",
        ),
    ],
)
def test_a_failed_download_names_the_revision_the_cause_and_the_remedy(
    tmp_path, status, code, said
):
    # A process of its own, since the hub's client reads its address when it is imported.
    fetch = "from repdiff.models.hub import fetch; fetch('our/model', 'v2', None)"
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
    with serving(Answer(status=status, headers={"X-Error-Code": code})) as (address, requests):
        own = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        own["HF_HUB_DISABLE_TELEMETRY"] = "1"
        ended = subprocess.run([sys.executable, "-c", fetch], env=kept | own, capture_output=True)
    message = ended.stderr.decode().splitlines()[-1]
    assert "InputError: Could not download our/model at revision v2" in message
    assert said in message
    assert any("v2" in request for request in requests)


def test_an_adapter_is_fetched_and_so_is_an_export_beside_a_projection(tmp_path, monkeypatch):
    files = {"adapter_config.json": {}, "adapter_model.safetensors": ""}
    assert fetched(tmp_path, monkeypatch, files | {"adapter_model.bin": ""}) == {*files}
    files = {"modules.json": [{"path": "2_Dense"}], "2_Dense/model.safetensors": ""}
    files |= {"onnx/model.onnx": "", "onnx/model.onnx_data": ""}
    assert fetched(tmp_path, monkeypatch, files, at_once=True) == {*files}


def test_what_follows_an_at_sign_is_the_revision(tmp_path, monkeypatch):
    def client(name, revision, **options):
        raise OSError(f"asked for {name} and {revision}")

    monkeypatch.setattr(hub, "snapshot_download", client)
    with pytest.raises(InputError, match="asked for our/model and refs/pr/2"):
        resolve_model(parse_model("hf:our/model@refs/pr/2", "it"), tmp_path)
