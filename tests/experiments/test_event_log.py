from contextlib import closing

import pytest

from plait.errors import BackendError, InputError
from plait.experiments import ExperimentLog
from tests.experiments.helpers import create_log


def test_pin_pipelines_called_twice_keeps_first_values():
    with closing(create_log()) as log:
        log.pin_pipelines("bm25", "dense")
        log.pin_pipelines("bm25", "ql")
        assert log.get_pipelines() == ("bm25", "dense")


def test_open_log_different_experiment_raises_input_error(tmp_path):
    create_log("interleave", path=tmp_path / "log").close()
    with pytest.raises(InputError, match="design=interleave"):
        create_log("ab", path=tmp_path / "log")


def test_open_log_missing_file_raises_without_creating_it(tmp_path):
    with pytest.raises(InputError, match=r"missing\.db"):
        ExperimentLog(tmp_path / "missing.db")
    assert not any(tmp_path.iterdir())


def test_open_log_not_sqlite_file_raises_and_preserves_it(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a log")
    with pytest.raises(BackendError, match=r"notes\.txt"):
        create_log(path=path)
    assert path.read_text() == "not a log"
