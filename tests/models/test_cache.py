import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plait import Encoder, Reranker
from plait.errors import ModelError
from plait.models import loading
from plait.models.conversion import encoder as encoder_conversion
from plait.models.registry import ModelRegistry
from plait.models.reranker import DEFAULT_PREFILTER_MODEL
from plait.models.runtimes.cpu import runtime as cpu_runtime
from plait.models.runtimes.cpu.kernels.jit import jit_entry_point
from plait.models.storage.model_cache import get_cache_directory
from tests.models.helpers import (
    CORRUPTIONS,
    ENFORCE_PERMISSIONS,
    TIMEOUT_SECONDS,
    remove_write_permission,
    run_script,
    save_encoder,
    zero_middle_bytes,
)

QUERY, TEXTS = "what causes rain", ["Rain falls from clouds.", "Snow is frozen."]
SCORE_SCRIPT = f"""
import plait
try:
    print(plait.Reranker({DEFAULT_PREFILTER_MODEL!r}, device="cpu").score({QUERY!r}, {TEXTS!r}).tolist())
except plait.PlaitError as error:
    print(type(error).__name__, error)
"""


def compute_scores(**options):
    return Reranker(DEFAULT_PREFILTER_MODEL, device="cpu", **options).score(QUERY, TEXTS).tolist()


@pytest.fixture(scope="module")
def expected_scores():
    return compute_scores()


@pytest.fixture
def model_directory(expected_scores, tmp_path, monkeypatch):
    """The converted files of a small model, in a private cache that also has the compiled kernels."""
    relative_path = Reranker(DEFAULT_PREFILTER_MODEL)._converted_model.directory.relative_to(
        get_cache_directory()
    )
    for subdirectory in (relative_path.parent, "kernels"):
        shutil.copytree(get_cache_directory() / subdirectory, tmp_path / "cache" / subdirectory)
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / relative_path


@pytest.fixture
def resolved_revisions(monkeypatch):
    """Records each revision that is resolved through the hub."""
    revisions, resolve_revision = [], loading.resolve_revision

    def record_revision(name, revision):
        revisions.append(revision)
        return resolve_revision(name, revision)

    monkeypatch.setattr(loading, "resolve_revision", record_revision)
    return revisions


@pytest.mark.parametrize(
    ("file_name", "corruption"),
    [
        *(("0.contract.onnx.weights", corruption) for corruption in CORRUPTIONS),
        ("0.expand.onnx", "missing"),
        ("words.npy", "zeroed"),
        ("arrays.npz", "truncated"),
        ("tokenizer.json", "truncated"),
        ("manifest.json", "zeroed"),
        ("checksums.json", "truncated"),
        ("checksums.json", "missing"),
    ],
)
def test_model_cache_corrupt_file_is_repaired_at_the_same_revision(
    model_directory, expected_scores, resolved_revisions, file_name, corruption
):
    [path] = model_directory.rglob(file_name)
    CORRUPTIONS[corruption](path)

    assert compute_scores() == pytest.approx(expected_scores, abs=0.05)
    assert resolved_revisions == [model_directory.name]


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_model_cache_corrupt_pointer_keeps_the_revision(
    model_directory, expected_scores, resolved_revisions, corruption
):
    pointer = model_directory.parent / "default"
    CORRUPTIONS[corruption](pointer)

    assert compute_scores() == expected_scores
    assert resolved_revisions == []
    assert pointer.read_text() == model_directory.name


def test_model_cache_deleted_before_first_inference_is_rebuilt(model_directory, expected_scores):
    reranker = Reranker(DEFAULT_PREFILTER_MODEL, device="cpu")
    shutil.rmtree(get_cache_directory())

    assert reranker.score(QUERY, TEXTS) == pytest.approx(expected_scores, abs=0.05)


def test_model_cache_branch_name_is_resolved_once_and_converted_at_most_once(
    model_directory, expected_scores, resolved_revisions, monkeypatch
):
    first_scores = compute_scores(revision="main")
    monkeypatch.setattr(encoder_conversion, "convert_reranker", lambda *_: pytest.fail("converted again"))

    assert compute_scores(revision="main") == first_scores
    assert resolved_revisions == ["main"]


def test_model_cache_read_only_and_valid_serves_scores(model_directory, expected_scores):
    remove_write_permission(get_cache_directory())

    assert run_script(SCORE_SCRIPT, command_prefix=ENFORCE_PERMISSIONS) == (f"{expected_scores}\n", "")


def test_model_cache_read_only_and_corrupt_raises_model_error(model_directory):
    CORRUPTIONS["zeroed"](model_directory / "tokenizer.json")
    remove_write_permission(get_cache_directory())

    stdout, _ = run_script(SCORE_SCRIPT, command_prefix=ENFORCE_PERMISSIONS)
    assert stdout.startswith("ModelError")
    assert str(model_directory.parent) in stdout


@pytest.mark.parametrize("max_file_bytes", [100_000, 5_000_000], ids=["tokenizer", "weights"])
def test_model_cache_failed_write_leaves_no_data(expected_scores, tmp_path, monkeypatch, max_file_bytes):
    resource = pytest.importorskip("resource")
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, original_limits[1]))
    try:
        with pytest.raises(ModelError, match="PLAIT_CACHE"):
            Reranker(DEFAULT_PREFILTER_MODEL)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size] == []


@pytest.mark.parametrize("corrupt_file", [*CORRUPTIONS.values(), zero_middle_bytes])
def test_kernel_cache_corrupt_file_is_compiled_and_saved_again(tmp_path, monkeypatch, corrupt_file):
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path))

    def double_value(value):
        return 2 * value

    def count_cache_hits():
        kernel = jit_entry_point(double_value)
        assert kernel(21) == 42
        return kernel.stats.cache_hits.total()

    count_cache_hits()
    [path] = (tmp_path / "kernels").iterdir()
    corrupt_file(path)

    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


@pytest.mark.parametrize(
    ("module", "attribute"),
    [(encoder_conversion, "convert_encoder"), (cpu_runtime, "CpuRuntime")],
    ids=["conversion", "load"],
)
def test_registry_loading_one_model_does_not_block_another(
    model_directory, expected_scores, tmp_path, monkeypatch, module, attribute
):
    registry = ModelRegistry(save_encoder(tmp_path / "encoder"), DEFAULT_PREFILTER_MODEL)
    if attribute == "CpuRuntime":
        Encoder(tmp_path / "encoder")
    entered, released, original = threading.Event(), threading.Event(), getattr(module, attribute)

    def block_first_call(*arguments):
        if not entered.is_set():
            entered.set()
            released.wait()
        return original(*arguments)

    monkeypatch.setattr(module, attribute, block_first_call)
    with ThreadPoolExecutor(2) as executor:
        try:
            vectors = executor.submit(lambda: registry.get_selected_encoder().encode_queries([QUERY]))
            assert entered.wait(TIMEOUT_SECONDS)
            scores = executor.submit(lambda: registry.get_reranker().score(QUERY, TEXTS))
            assert scores.result(TIMEOUT_SECONDS).tolist() == expected_scores
        finally:
            released.set()
    assert vectors.result().shape == (1, 128)


@pytest.mark.skipif(sys.platform != "linux", reason="other platforms have other default directories")
@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, "home/.cache/plait"),
        ({"XDG_CACHE_HOME": "xdg"}, "xdg/plait"),
        ({"XDG_CACHE_HOME": "xdg", "PLAIT_CACHE": "custom"}, "custom"),
    ],
)
def test_get_cache_directory_with_variables_follows_their_precedence(
    tmp_path, monkeypatch, environment, expected
):
    for variable in ("XDG_CACHE_HOME", "PLAIT_CACHE"):
        monkeypatch.delenv(variable, raising=False)
    for variable, directory_name in ({"HOME": "home"} | environment).items():
        monkeypatch.setenv(variable, str(tmp_path / directory_name))

    assert get_cache_directory() == tmp_path / expected
