"""Opens ONNX Runtime sessions. Each run uses one thread, and callers run one on each core."""

import os
from contextlib import suppress
from pathlib import Path

# The telemetry client starts threads on import, and its shutdown hangs or crashes a forked child at exit.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort

# All sessions share one arena: a model has dozens, and the system allocator would release their large outputs
# and incur the page faults again. If the program has already registered an arena, the sessions use that one.
with suppress(RuntimeError):
    ort.create_and_register_allocator(
        ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT),
        ort.OrtArenaCfg({}),
    )


def open_session(graph_path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Memory plans are cached for each input shape, and nearly every input has a new length.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    return ort.InferenceSession(str(graph_path), options, providers=["CPUExecutionProvider"])
