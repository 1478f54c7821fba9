"""Whether torch can compute on this machine's GPUs, and if not, why.

No cache key depends on that.
"""

import json
import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from repdiff.errors import InputError

_REINSTALL = "Install a build of torch that suits the driver and the card (pytorch.org lists them)"
# The device files of NVIDIA's driver, on Linux and under WSL.
_CARDS = ("nvidia[0-9]*", "dxg")


@dataclass(frozen=True)
class Gpus:
    """The `names` of the GPUs that torch can use.

    If there are none, `why` has the reason, and `waste` says whether the machine has a GPU anyway.
    """

    names: tuple[str, ...] = ()
    why: str = ""
    waste: bool = False

    @property
    def warning(self) -> str:
        return f"device: auto uses the CPU, though there is a GPU: {self.why}. {_REINSTALL}."


def has_card() -> bool:
    """Return whether this process can see an NVIDIA GPU, without importing torch."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    there = any(file for name in _CARDS for file in Path("/dev").glob(name))
    return there and not hidden and shutil.which("nvidia-smi") is not None


@cache
def gpus() -> Gpus:
    """Find the GPUs that work, by running a sum on one.

    Asking torch is not enough: it calls a card available that its build has no code for.
    """
    import torch

    if not torch.backends.cuda.is_built():
        apple = "repdiff does not use Apple's GPUs, which have no float64"
        why = apple if torch.backends.mps.is_available() else "this torch is built for CPUs only"
        return Gpus(why=why, waste=has_card())
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.cuda.init()
        except RuntimeError as error:
            return Gpus(why=_first_sentence(error), waste=has_card())
        try:
            torch.ones(1, device="cuda").add(1).item()
        except RuntimeError as error:
            # A card that is only full or busy is no reason to spend days on the CPU.
            if "no kernel image" not in str(error):
                raise
            card = torch.cuda.get_device_name()
            return Gpus(why=f"torch {torch.__version__} has no code for the {card}", waste=True)
    return Gpus(tuple(map(torch.cuda.get_device_name, range(torch.cuda.device_count()))))


def device_for(wanted: str) -> str:
    """Resolve `auto` to `cuda` where that works. Asking for `cuda` never falls back to the CPU."""
    if wanted not in ("auto", "cuda"):
        return wanted
    if (found := gpus()).names:
        return "cuda"
    if wanted == "cuda":
        remedy = f"{_REINSTALL}, or set" if found.waste else "Set"
        raise InputError(
            f"device: torch finds no CUDA GPU here ({found.why}). {remedy} device to auto or cpu."
        )
    if found.waste:
        warnings.warn(found.warning, RuntimeWarning, stacklevel=2)
    return "cpu"


def gpus_from_outside() -> Gpus:
    """Find the GPUs in a subprocess, so that this process takes neither torch nor GPU memory."""
    if not has_card():
        return Gpus(why="there is no NVIDIA GPU")
    asked = subprocess.run([sys.executable, "-m", __name__], capture_output=True, check=False)
    # Whatever else is wrong, the jobs will say.
    return Gpus() if asked.returncode else Gpus(**json.loads(asked.stdout.splitlines()[-1]))


def _first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0].removesuffix(".")


if __name__ == "__main__":
    print(json.dumps(asdict(gpus())))
