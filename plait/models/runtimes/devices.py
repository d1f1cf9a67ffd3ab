"""Selects the device that a model runs on."""

import os
import platform
import sys
from functools import cache

from plait.errors import ModelError
from plait.models.storage.hub import torch_load_lock
from plait.utils.fork_barrier import delay_fork


def select_device(device: str | None = None) -> str:
    """Return `device`, or else `PLAIT_DEVICE`, or else a GPU if one is available, or else "cpu".

    Raises:
        ModelError: The device type is unknown, or the GPU was initialized before this process was forked.
    """
    device = device or os.environ.get("PLAIT_DEVICE") or _detect_device()
    if device.partition(":")[0] not in ("cpu", "cuda", "mps"):
        raise ModelError(f"device (or PLAIT_DEVICE) must be cpu, cuda, cuda:N or mps, got {device!r}.")
    if device != "cpu" and _is_gpu_inherited():
        raise ModelError(
            f"Cannot use device={device!r} in a process that was forked after its parent initialized the "
            'GPU. Run no model before the fork, start workers with "spawn", or set PLAIT_DEVICE=cpu.'
        )
    return device


def _is_gpu_inherited() -> bool:
    """Return whether CUDA or MPS was initialized before this process was forked."""
    backends = (sys.modules.get(name) for name in ("torch.cuda", "torch.mps"))
    # A module that another thread is still importing lacks the attribute.
    return any(getattr(backend, "_is_in_bad_fork", lambda: False)() for backend in backends)


@cache
@delay_fork(may_block=True)
def _detect_device() -> str:
    # Importing torch takes seconds, so it is imported only where a GPU may be present.
    is_apple_silicon = platform.system() == "Darwin" and platform.machine() == "arm64"
    windows_driver = os.path.join(os.environ.get("SYSTEMROOT", "/"), "System32", "nvcuda.dll")
    driver_paths = ["/dev/nvidiactl", "/dev/dxg", "/dev/kfd", windows_driver]
    if not (is_apple_silicon or any(map(os.path.exists, driver_paths))):
        return "cpu"
    with torch_load_lock:
        import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
