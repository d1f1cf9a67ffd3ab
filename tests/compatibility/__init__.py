"""Release 0.1.0's documented examples still run, and the files that it stored still open.

That release wrote everything in release_0_1_0/, expected values included. Never regenerate those files: a
test that fails here means that users' programs or data would fail too. The tests use only documented names
and the command line. tests/backends/test_format.py covers the indexes' own format.
"""

from pathlib import Path

RELEASE_DIRECTORY = Path(__file__).parent / "release_0_1_0"
