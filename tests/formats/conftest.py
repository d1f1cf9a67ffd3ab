import gzip

import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes, gzipped for a `.gz` name, and returns the path."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return path

    return write_file
