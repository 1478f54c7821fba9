import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from repdiff import InputError
from repdiff.datasets.factors.store import load_split
from repdiff.devices import seeded

NAME = "resnet18_imagenet"
COMMIT = "c" * 40


@pytest.fixture(scope="module")
def network():
    with seeded(0):
        return timm.create_model("resnet18", zero_init_last=False).eval()


@pytest.fixture(scope="module")
def expected(network, few_sprites):
    grey = torch.tensor(load_split(few_sprites, "test").images[:]) / 255
    channels = zip(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD, strict=True)
    images = torch.cat([(grey - mean) / deviation for mean, deviation in channels], dim=1)
    with torch.no_grad():
        return network.forward_features(images).mean(dim=(2, 3)).numpy()


def test_the_hubs_weights_see_normalised_grey_in_three_channels(
    encode, few_sprites, network, expected, tmp_path
):
    path = tmp_path / "model.safetensors"
    save_file(network.state_dict(), path)
    features, facts = encode(NAME, few_sprites, weights=path)
    np.testing.assert_allclose(features["test"], expected, rtol=1e-3, atol=1e-3)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert facts == {"sha256": digest}


def test_a_users_checkpoint_loads_with_prefixes_and_without_batch_counters(
    encode, few_sprites, network, expected, tmp_path
):
    state = network.state_dict()
    state = {f"module.{key}": state[key] for key in state if "num_batches" not in key}
    torch.save({"state_dict": state, "epoch": 90}, tmp_path / "own.pth")
    features, facts = encode(NAME, few_sprites, seed=5, weights=tmp_path / "own.pth")
    np.testing.assert_allclose(features["test"], expected, rtol=1e-3, atol=1e-3)
    assert list(facts) == ["sha256"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"weight": torch.ones(1)}, "missing, such as conv1.weight"),
        (lambda state: state | {"layer1.2.conv1.weight": torch.ones(1)}, "unknown to the model"),
        (lambda state: state | {"bn1.bias": torch.ones(1)}, "another shape, such as bn1.bias"),
        (lambda state: [1, 2], "a list, not a state dict"),
        (lambda state: torch.nn.ReLU(), "pickled objects"),
    ],
)
def test_a_file_of_something_else_is_refused(
    encode, few_sprites, network, tmp_path, change, message
):
    torch.save(change(dict(network.state_dict())), tmp_path / "own.pth")
    with pytest.raises(InputError, match=message):
        encode(NAME, few_sprites, weights=tmp_path / "own.pth")


def test_a_missing_or_truncated_file_is_refused(encode, few_sprites, tmp_path):
    path = tmp_path / "own.safetensors"
    with pytest.raises(InputError, match="no file of weights"):
        encode(NAME, few_sprites, weights=path)
    save_file({"conv1.weight": torch.ones(100)}, path)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(InputError, match="truncated"):
        encode(NAME, few_sprites, weights=path)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path.startswith("/our/model/resolve/") else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", "7")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"weights")


FETCH = """
import os, pathlib
from repdiff import InputError
from repdiff.models.hub import fetch_weights

path = pathlib.Path(os.environ["HF_HOME"], "copy")
commit = fetch_weights("our/model", "main", path)["commit"]
print(path.read_text(), commit)
try:
    fetch_weights("our/other", "main", path)
except InputError as error:
    print(error)
"""


def test_a_download_gives_its_commit_and_a_failed_one_gives_the_remedy(tmp_path):
    # A process of its own, since the hub's client reads its address when it is imported.
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        try:
            said = subprocess.check_output([sys.executable, "-c", FETCH], env=kept | own, text=True)
        finally:
            server.shutdown()
    fetched, failed = said.splitlines()
    assert fetched == f"weights {COMMIT}"
    assert failed.startswith("Could not download our/other at revision main")
    assert "local file" in failed
