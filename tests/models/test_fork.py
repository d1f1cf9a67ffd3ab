"""Each test forks a fresh interpreter. A child that deadlocks is ended by an alarm, which fails the test."""

import pytest

from plait import Encoder
from plait.errors import ModelError
from plait.models.doc2query import QueryGenerator
from tests.models.helpers import run_script, save_encoder

PRELUDE = """
import faulthandler, multiprocessing, os, signal, sys, threading, warnings
import numpy as np
from numpy.testing import assert_array_equal
import plait
from plait.models.conversion.calibration_data import PASSAGES

warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)

def run_in_child(function):
    if not (process_id := os.fork()):
        faulthandler.register(signal.SIGALRM, chain=True)
        signal.alarm(60)
        function()
        sys.exit()  # runs finalizers, as a server's worker does
    exit_code = os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])
    assert exit_code == 0, exit_code

def check_forks_under_load(compute, fork_count=5):
    expected, stopped = compute(), threading.Event()
    def check_result():
        assert_array_equal(compute(), expected)
    def check_until_stopped():
        while not stopped.is_set():
            check_result()
    threads = [threading.Thread(target=check_until_stopped, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(fork_count):
        run_in_child(check_result)
    process = multiprocessing.get_context("fork").Process(target=check_result)
    process.start()
    process.join()
    assert process.exitcode == 0
    stopped.set()
    for thread in threads:
        thread.join()
"""


def check_script(script, *arguments, **environment):
    _, stderr = run_script(PRELUDE + script, *arguments, PLAIT_THREADS=2, PLAIT_DEVICE="cpu", **environment)
    assert stderr == ""


@pytest.mark.parametrize("environment", [{}, {"TOKENIZERS_PARALLELISM": "true"}], ids=["unset", "parallel"])
def test_encoder_fork_during_inference_gives_equal_vectors(environment):
    Encoder()
    script = "check_forks_under_load(lambda: plait.Encoder().encode_documents(PASSAGES))"
    check_script(script, **environment)


def test_generator_fork_during_onnx_inference_gives_equal_queries():
    QueryGenerator("google-t5/t5-small")
    check_script("""
from plait.models.doc2query import QueryGenerator
generator = QueryGenerator("google-t5/t5-small")
check_forks_under_load(lambda: generator.generate(PASSAGES[:2], 1, cache=False), fork_count=2)
""")


def test_torch_path_fork_during_inference_gives_equal_vectors(tmp_path):
    script = """
import torch
torch.set_num_threads(2)
encoder = plait.Encoder(sys.argv[1])
assert encoder.manifest.precision == "torch"
check_forks_under_load(lambda: encoder.encode_documents(PASSAGES), fork_count=2)
"""
    check_script(script, save_encoder(tmp_path / "model", "weightedmean"), PLAIT_CACHE=tmp_path / "cache")


def test_first_use_fork_during_conversion_gives_a_working_child(tmp_path):
    """The fork is requested while another thread holds the file lock, and before it imports torch."""
    script = """
from plait.models.model_types import ENCODER_TYPE
entered, fork_requested, convert = threading.Event(), threading.Event(), ENCODER_TYPE.convert_model
def convert_during_fork(*arguments):
    entered.set()
    fork_requested.wait()
    return convert(*arguments)
ENCODER_TYPE.convert_model = convert_during_fork
os.register_at_fork(before=fork_requested.set)

def encode_passages(model_directory):
    return plait.Encoder(model_directory).encode_documents(PASSAGES)
thread = threading.Thread(target=encode_passages, args=[sys.argv[1]])
thread.start()
entered.wait()
# The second model makes the child convert too.
run_in_child(lambda: np.save(sys.argv[3], [encode_passages(path) for path in sys.argv[1:3]]))
thread.join()
assert_array_equal(np.load(sys.argv[3]), [encode_passages(path) for path in sys.argv[1:3]])
"""
    models = [save_encoder(tmp_path / pooling, pooling) for pooling in ("mean", "cls")]
    check_script(script, *models, tmp_path / "vectors.npy", PLAIT_CACHE=tmp_path / "cache")


def test_result_cache_fork_during_writes_leaves_the_database_usable(tmp_path):
    script = """
from plait.models.storage.result_cache import ResultCache, create_cache_key
def write_and_read():
    ResultCache("shared").put_many({create_cache_key(1): b"value"})
    return ResultCache("shared").get_many([create_cache_key(1)])[create_cache_key(1)]
check_forks_under_load(write_and_read)
"""
    check_script(script, PLAIT_CACHE=tmp_path)


def test_custom_model_fork_while_its_lock_is_held_serves_the_child():
    check_script("""
from plait.models.registry import ModelRegistry
entered, released = threading.Event(), threading.Event()
class BlockingReranker:
    identity = "blocking-1"
    def score(self, query, texts):
        if query == "block":
            entered.set()
            released.wait()
        return [len(text) for text in texts]
registry = ModelRegistry(reranker=BlockingReranker())
threading.Thread(target=registry.get_reranker().score, args=["block", ["a"]], daemon=True).start()
entered.wait()
run_in_child(lambda: assert_array_equal(registry.get_reranker().score("query", ["abc"]), [3]))
released.set()
""")


def test_gpu_initialized_before_fork_raises_model_error(monkeypatch):
    monkeypatch.setattr("torch.cuda._is_in_bad_fork", lambda: True)

    with pytest.raises(ModelError, match=r"device='cuda'.*forked"):
        Encoder(device="cuda").encode_queries(["rain"])
    assert Encoder(device="cpu").encode_queries(["rain"]).shape == (1, 384)


def test_fork_safe_lock_and_process_local_reset_only_in_the_child():
    check_script("""
import weakref
from plait.utils.fork import ForkSafeLock, ProcessLocal
class Resource:
    def __init__(self):
        self.process_id = os.getpid()
local, held_by_other, held_by_self = ProcessLocal(Resource), ForkSafeLock(), ForkSafeLock(reentrant=True)
parent_resource, entered = weakref.ref(local.get()), threading.Event()
def hold_lock():
    with held_by_other:
        entered.set()
        threading.Event().wait()
threading.Thread(target=hold_lock, daemon=True).start()
entered.wait()
def check_child():
    with held_by_other, held_by_self:
        assert local.get().process_id == os.getpid()
        assert parent_resource() is not None
with held_by_self:
    run_in_child(check_child)
assert local.get() is parent_resource()
""")
