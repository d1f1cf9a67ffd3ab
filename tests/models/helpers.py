"""Runs scripts in fresh interpreters, saves small real models, and corrupts files."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

from plait.models.reranker import DEFAULT_PREFILTER_MODEL

TIMEOUT_SECONDS = 300
#: Root ignores file permissions unless it gives up this capability.
ENFORCE_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
CORRUPTIONS = {
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "missing": lambda path: path.unlink(),
}


def run_script(script, *arguments, command_prefix=(), **environment):
    """Run `script`, which must succeed, and return its stdout and stderr. Its children are killed too."""
    with subprocess.Popen(
        [*command_prefix, sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, stderr
    return stdout, stderr


def save_encoder(
    output_directory,
    pooling="mean",
    *,
    base_model=DEFAULT_PREFILTER_MODEL,
    normalize=False,
    dense_width=None,
    **settings,
):
    """Save a sentence-transformers model with the weights of `base_model`, by default a two-layer BERT."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

    transformer = Transformer(base_model, max_seq_length=64)
    width = transformer.auto_model.config.hidden_size
    modules = [transformer, Pooling(width, pooling)]
    if dense_width:
        modules.append(Dense(width, dense_width))
    if normalize:
        modules.append(Normalize())
    model = SentenceTransformer(modules=modules, device="cpu", **settings)
    model.save(str(output_directory), create_model_card=False)
    return output_directory


def remove_write_permission(directory):
    for path in [directory, *directory.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)


def zero_middle_bytes(path):
    content = bytearray(path.read_bytes())
    start, end = len(content) // 10, len(content) // 2
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
