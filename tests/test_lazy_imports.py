import ast
from pathlib import Path

import pytest

import plait
from tests.support.helpers import run_python


@pytest.mark.parametrize(
    "path",
    [
        "plait.errors.BackendError",
        "plait.eval.publish.publish",
        "plait.formats.open_corpus",
        "plait.langchain.PlaitRetriever",
        "plait.search.pipelines.parse",
    ],
)
def test_dotted_path_after_plain_import_resolves(path):
    result = run_python("-c", f"import plait; print({path}.__name__)")
    assert result.stdout.strip() == path.rpartition(".")[2], result.stderr


def test_import_plait_loads_no_submodule():
    result = run_python(
        "-c", "import plait, sys; print([name for name in sys.modules if name.startswith('plait.')])"
    )
    assert result.stdout.strip() == "[]"


@pytest.mark.parametrize("name", ["missing", "__main__", "eval.publish"])
def test_getattr_not_public_submodule_raises_attribute_error(name):
    for package in (plait, plait.eval, plait.search):
        with pytest.raises(AttributeError):
            getattr(package, name)


def test_all_every_name_resolves_to_the_object_that_type_checkers_see():
    module = ast.parse(Path(plait.__file__).read_bytes())
    [type_checking_block] = (node for node in module.body if isinstance(node, ast.If))
    static_exports = {}
    exec("\n".join(map(ast.unparse, type_checking_block.body)), {}, static_exports)
    assert {name: getattr(plait, name) for name in plait.__all__} == static_exports


def test_all_includes_every_error_class():
    error_names = {name for name, value in vars(plait.errors).items() if isinstance(value, type)}
    assert "PlaitError" in error_names
    assert error_names <= set(plait.__all__)


FORK_DURING_IMPORT = """
import os, signal, sys, threading, warnings
import plait, plait.utils.fork_barrier

warnings.simplefilter("ignore", DeprecationWarning)
import_started, fork_started = threading.Event(), threading.Event()
plait.__path__.append(sys.argv[1])
# Hooks run in reverse order of registration, so this one runs before the barrier's.
os.register_at_fork(before=fork_started.set)
sys.setswitchinterval(60)  # The importing thread resumes only if the forking thread blocks.
threading.Thread(target=lambda: plait.paused_module).start()
import_started.wait()
if not (process_id := os.fork()):
    signal.alarm(20)
    os._exit(0 if plait.paused_module.IS_COMPLETE else 1)
print(os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]))
"""


def test_fork_during_another_threads_lazy_import_child_can_use_the_module(tmp_path):
    (tmp_path / "paused_module.py").write_text(
        "import __main__\n__main__.import_started.set()\n__main__.fork_started.wait()\nIS_COMPLETE = True\n"
    )
    result = run_python("-c", FORK_DURING_IMPORT, tmp_path)
    assert result.stdout.strip() == "0", result.stderr
