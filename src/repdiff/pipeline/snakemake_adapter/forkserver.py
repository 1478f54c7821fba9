"""The fork server, whose jobs begin as copies of a process that has imported their libraries.

Importing torch takes longer than a short job's work. So Snakemake's shell runs this file in front
of each job's command. It hands the command to the run's server, which forks a process for it. Where
that cannot be, the command runs as it is. The server imports none of repdiff and none of a user's
code, so each job still reads and checks its own.
"""

import json
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

_ARRAYS = ("numpy", "zarr", "pydantic", "yaml", "snakemake.iocontainers", "snakemake.logging")
_TORCH = (*_ARRAYS, "torch", "safetensors.torch")
_TABLES = (*_ARRAYS, "pandas", "scipy.optimize", "scipy.special", "scipy.spatial")
# What the server imports when it gets its first job of a rule.
LIBRARIES = {
    **dict.fromkeys(("attack", "extract", "read_layers"), _TORCH),
    # Making an optimiser imports torch's compiler, which takes as long as torch itself.
    **dict.fromkeys(("train", "train_encoder"), (*_TORCH, "torch._dynamo")),
    **dict.fromkeys(("fit_head", "fit_layer_heads", "measure"), _TABLES),
    **dict.fromkeys(("encode", "probe"), (*_TORCH, *_TABLES)),
}
# Libraries read these as they are imported.
_THREADS = ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in _THREADS}


def start() -> list[str]:
    """Start a server that ends with this process. Return the words to put before a command."""
    import atexit
    import subprocess

    # Linux's abstract names leave no file behind.
    name = f"repdiff-{os.urandom(16).hex()}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{name}")
        listener.listen(socket.SOMAXCONN)
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=os.environ | _ONE_THREAD,
        )
    # Closing its input ends it. Waiting for it makes its jobs' time count as this process's.
    atexit.register(server.communicate)
    return [sys.executable, "-I", "-S", __file__, name]


def _run_client(name: str, command: list[str]) -> None:
    """Have the server run the command, or else run it here. Exit with the command's status."""
    with socket.socket(socket.AF_UNIX) as channel, suppress(ConnectionError):
        if _ONE_THREAD.items() <= os.environ.items():
            channel.connect(f"\0{name}")
            if _is_same_user(channel):
                socket.send_fds(channel, [b"!"], [1, 2])
                request = [command[-1], os.getcwd(), dict(os.environ)]  # noqa: PTH109
                channel.sendall(json.dumps(request).encode() + b"\n")
                if channel.recv(1):
                    # The job gets the terminal's interrupt too, and its end is awaited.
                    signal.signal(signal.SIGINT, signal.SIG_IGN)
                    status = int(channel.recv(8) or -signal.SIGKILL)
                    sys.exit(status if status >= 0 else 128 - status)
    os.execvp(command[0], command)


def _is_same_user(channel: socket.socket) -> bool:
    """Check that this user is at the other end, since an abstract name has no permissions."""
    credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder) == os.getuid()


def _serve(listener: socket.socket) -> None:
    import gc
    from importlib import import_module
    from multiprocessing import connection, get_context

    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    jobs: dict[socket.socket, Any] = {}

    def work(script: str, outputs: list[int], *place: Any) -> None:
        for inherited in (listener, channel, *jobs):
            inherited.close()
        for number, output in enumerate(outputs, 1):
            os.dup2(output, number)
            os.close(output)
        signal.signal(signal.SIGINT, on_interrupt)
        _run_script(script, *place)

    while True:
        ready = connection.wait([0, listener, *jobs, *(job.sentinel for job in jobs.values())])
        for channel, job in [(k, job) for k, job in jobs.items() if {k, job.sentinel} & set(ready)]:
            # A client's socket is ready only once that client is gone.
            if job.sentinel not in ready:
                job.kill()
            job.join()
            with channel, suppress(ConnectionError):
                channel.sendall(str(jobs.pop(channel).exitcode).encode())
        if 0 in ready:
            # The jobs that are left see for themselves that their run has ended.
            os._exit(0)
        if listener in ready and _is_same_user(channel := listener.accept()[0]):
            outputs = []
            with suppress(ConnectionError, ValueError), channel.makefile("rb") as text:
                outputs = socket.recv_fds(channel, 1, 2)[1]
                script, *place = json.loads(text.readline())
                # Snakemake names its copy of a script `<random>.<rule>.py`.
                for library in LIBRARIES.get(script.split(".")[-2], _ARRAYS):
                    import_module(library)
                # The collector would write to every object, and each job would copy their pages.
                gc.freeze()
                channel.sendall(b"!")
                job = get_context("fork").Process(target=work, args=[script, outputs, *place])
                job.start()
                jobs[channel] = job
            for output in outputs:
                os.close(output)
            if channel not in jobs:
                channel.close()


def _run_script(script: str, folder: str, variables: dict[str, str]) -> None:
    """Run as `python script` would, with nothing that the server has drawn or remembered."""
    import runpy
    import tempfile
    from importlib import invalidate_caches

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    invalidate_caches()
    sys.modules["numpy"].random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        _run_client(sys.argv[1], sys.argv[2:])
    else:
        _serve(socket.socket(fileno=int(sys.argv[1])))
