"""The kernel cache, the bounds-check mode, compilation for other CPUs, and who may import what."""

import ast
import platform
from pathlib import Path

import pytest

import plait
from plait import Reranker
from plait.models.reranker import DEFAULT_PREFILTER_MODEL
from plait.models.runtimes.cpu.kernels import jit
from plait.models.storage.model_cache import get_cache_directory
from tests.models.helpers import run_script

PACKAGE_DIRECTORY = Path(plait.__file__).parent
CPU_DIRECTORY = PACKAGE_DIRECTORY / "models" / "runtimes" / "cpu"

SCORE_SCRIPT = f"""
import sys, plait
reranker = plait.Reranker({DEFAULT_PREFILTER_MODEL!r}, device="cpu")
# Numba imports this module only when it compiles.
print(reranker.score("rain", ["It rains."])[0], "numba.np.arraymath" in sys.modules)
"""

# The tiles of AVX-512 extend furthest into the padding, and LLVM compiles them for any CPU.
BOUNDS_CHECK_SCRIPT = """
import sys, pytest
from plait.models.runtimes.cpu import cpu_features
cpu_features.get_tile_rows = lambda: 8
from plait.models.runtimes.cpu.kernels import jit
assert jit.CHECKS_BOUNDS and jit.TILE_ROWS == 8
if pytest.main(["-q", "-x", "-p", "no:cacheprovider", sys.argv[1]]):
    print("failed")
"""

# Each matrix is a view with allocated memory on both sides, so an undetected overrun is harmless.
OVERRUN_SCRIPT = """
import numpy as np
from plait.models.runtimes.cpu.kernels.gemm_tiles import TILE_ROWS, multiply_int16_tile
from plait.models.runtimes.cpu.kernels.jit import jit_entry_point
from plait.models.runtimes.cpu.kernels.simd import load_vector, reduce_sum, store_vector

@jit_entry_point
def access_matrix(floats, integers, access, row, column):
    if access == 0:
        floats[row, column] = 1
    elif access == 1:
        floats[0, 0] = reduce_sum(load_vector(floats, row, column))
    elif access == 2:
        store_vector(floats, row, column, 1)
    elif access == 3:
        multiply_int16_tile(integers, (row, column), integers, (0, 0), integers, (0, 0), 1)
    elif access == 4:
        multiply_int16_tile(integers, (0, 0), integers, (row, column), integers, (0, 0), 1)
    else:
        multiply_int16_tile(integers, (0, 0), integers, (0, 0), integers, (row, column), 1)

def is_rejected(*arguments):
    try:
        access_matrix(np.zeros((48, 64), np.float32)[16:32], np.zeros((48, 64), np.int32)[16:32], *arguments)
    except IndexError:
        return True
    return False

last_origins = [(15, 63), (15, 48), (15, 48), (16 - TILE_ROWS, 63), (15, 32), (16 - TILE_ROWS, 32)]
for access, (row, column) in enumerate(last_origins):
    origins = [(row, column), (row + 1, column), (row, column + 1), (1, -65)]
    print([is_rejected(access, *origin) for origin in origins])
"""

VNNI_ASSEMBLY_SCRIPT = """
import numba, numpy as np
from plait.models.runtimes.cpu import cpu_features, ops
from plait.models.runtimes.cpu.kernels.gemm_vnni import multiply_packed
from plait.models.runtimes.cpu.precision import W7A7

assert cpu_features.is_vnni_gemm_fastest()
[weights] = ops.pack_weights([np.zeros((192, 32), np.int8)], W7A7)
signature = tuple(map(numba.typeof, (np.zeros((8, 192), np.uint8), 8, weights, 0, 32)))
multiply_packed.compile(signature)
print(multiply_packed.inspect_asm(signature))
"""


def score_in_subprocess(**environment):
    """Return the score, and whether the process compiled a kernel."""
    score, has_compiled = run_script(SCORE_SCRIPT, **environment)[0].split()
    return float(score), has_compiled == "True"


@pytest.fixture
def expected_score(tmp_path, monkeypatch):
    """Also switches to a cache that has the converted models and no kernels."""
    score = float(Reranker(DEFAULT_PREFILTER_MODEL, device="cpu").score("rain", ["It rains."])[0])
    (tmp_path / "models").symlink_to(get_cache_directory() / "models")
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))
    return pytest.approx(score, abs=0.05)


def test_kernel_cache_later_process_compiles_only_if_file_is_corrupt(tmp_path, expected_score):
    assert score_in_subprocess() == (expected_score, True)
    assert score_in_subprocess() == (expected_score, False)
    [path] = (tmp_path / "kernels").glob("apply_gelu-*")
    path.write_bytes(path.read_bytes()[:1000])
    assert score_in_subprocess() == (expected_score, True)


def test_kernels_generic_cpu_and_unwritable_cache_give_same_score(tmp_path, expected_score):
    (tmp_path / "kernels").touch()
    assert score_in_subprocess(NUMBA_CPU_NAME="generic") == (expected_score, True)


@pytest.mark.parametrize("option", ["TILE_ROWS", "HAS_VNNI", "CHECKS_BOUNDS"])
def test_kernel_cache_changed_option_misses(tmp_path, monkeypatch, option):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))

    def count_cache_hits():
        kernel = jit.jit_entry_point(lambda value: 2 * value)
        assert kernel(21) == 42
        return kernel.stats.cache_hits.total()

    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    monkeypatch.setattr(jit, option, not getattr(jit, option))
    assert count_cache_hits() == 0


def test_bounds_check_real_model_and_edge_shapes_pass():
    # Converted here, so that the subprocess does not also compile the kernels for calibration.
    Reranker(DEFAULT_PREFILTER_MODEL, device="cpu")
    stdout, _ = run_script(
        BOUNDS_CHECK_SCRIPT, Path(__file__).with_name("test_kernels.py"), PLAIT_BOUNDS_CHECK=1
    )
    assert " passed" in stdout.splitlines()[-1], stdout


def test_bounds_check_overrun_by_one_element_raises_index_error(tmp_path):
    stdout, _ = run_script(OVERRUN_SCRIPT, PLAIT_BOUNDS_CHECK=1, PLAIT_CACHE=tmp_path)
    assert stdout.splitlines() == [str([False, True, True, True])] * 6


@pytest.mark.skipif(
    platform.machine().lower() not in ("x86_64", "amd64"), reason="Numba targets only the host ISA"
)
def test_multiply_packed_compiled_for_vnni_uses_vpdpbusd():
    features = "+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni"
    assembly, _ = run_script(VNNI_ASSEMBLY_SCRIPT, NUMBA_CPU_NAME="znver5", NUMBA_CPU_FEATURES=features)
    # 16 accumulators in each of three products: Winograd's, the direct one beside it, and the remainder's.
    assert assembly.count("vpdpbusd") >= 3 * 16


def parse_modules():
    return {path: ast.parse(path.read_text()) for path in PACKAGE_DIRECTORY.rglob("*.py")}


def list_referenced_names(module):
    """Return the dotted names that `module` imports or accesses as attributes, and its keyword arguments."""
    names = []
    for node in ast.walk(module):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom():
                names += [f"{node.module}.{alias.name}" for alias in node.names]
            case ast.Attribute():
                names.append(ast.unparse(node))
            case ast.keyword(arg=str()):
                names.append(node.arg)
    return names


def is_private_numba_name(name):
    package, _, attribute_path = name.partition(".")
    if package == "numba":
        return attribute_path.partition(".")[0] not in ("", "config", "extending", "types") or "._" in name
    return name in ("_nrt", "no_cpython_wrapper") or name.startswith(
        ("context.call_conv", "context.make_array")
    )


def test_numba_private_api_whole_package_is_used_only_by_jit_module():
    users = [
        path
        for path, module in parse_modules().items()
        if any(map(is_private_numba_name, list_referenced_names(module)))
    ]
    assert users == [CPU_DIRECTORY / "kernels" / "jit.py"]


def test_kernels_whole_package_are_imported_only_by_ops():
    users = [
        path
        for path, module in parse_modules().items()
        if path.parent != CPU_DIRECTORY / "kernels"
        and any("cpu.kernels" in name for name in list_referenced_names(module))
    ]
    assert users == [CPU_DIRECTORY / "ops.py"]
