"""Keeps the native thread pools of torch and tokenizers from hanging a forked child."""

import ctypes
import os
import sys

_OMP_PAUSE_SOFT = 1


def _stop_openmp_threads() -> None:
    """Stop the calling thread's OpenMP pool, which restarts on its next use.

    GNU OpenMP, which torch uses on Linux, would wait forever in a forked child for the parent's threads.
    """
    if extension := sys.modules.get("torch._C"):
        pause_resources = getattr(ctypes.CDLL(extension.__file__), "omp_pause_resource_all", None)
        if pause_resources:  # absent from builds without OpenMP
            pause_resources(_OMP_PAUSE_SOFT)


def _disable_tokenizer_threads() -> None:
    """The thread pool of `tokenizers` cannot restart, so a forked child tokenizes on the calling thread."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"


def register_fork_hooks() -> None:
    """Stop OpenMP's threads before every later fork, and disable those of `tokenizers` in the child."""
    if hasattr(os, "register_at_fork"):  # absent on Windows, which has no fork
        os.register_at_fork(before=_stop_openmp_threads, after_in_child=_disable_tokenizer_threads)
