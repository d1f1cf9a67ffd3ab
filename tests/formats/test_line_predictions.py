import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait.errors import InputError
from plait.formats import open_corpus, read_expansions
from plait.formats.line_predictions import open_line_predictions
from plait.ingest.prediction_alignment import align_predictions


def write_predictions(directory, rows, part_size):
    """Write `rows`, each a passage's query in every sample, under the published names."""
    directory.mkdir(exist_ok=True)
    for part, start in enumerate(range(0, len(rows), part_size)):
        for sample, queries in enumerate(zip(*rows[start : start + part_size], strict=True)):
            path = directory / f"predicted_queries_topk_sample{sample:03}.txt{part:03}-1004000"
            path.write_text("".join(f"{query}\n" for query in queries), "utf-8")
    return directory


@pytest.fixture
def directory(tmp_path):
    return write_predictions(tmp_path / "predictions", [(f"what is {n}", f"why {n}") for n in range(6)], 2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    rows=st.lists(st.tuples(*[st.text('ab1é ,"\x85\u2028', max_size=8)] * 3), min_size=1, max_size=14),
    part_size=st.integers(1, 5),
)
def test_read_expansions_generated_parts_and_samples_keep_line_numbers(rows, part_size):
    expected = [(str(n), [query.strip() for query in row if query.strip()]) for n, row in enumerate(rows)]
    with tempfile.TemporaryDirectory() as root:
        directory = write_predictions(Path(root, "predictions"), rows, part_size)
        assert list(read_expansions(directory)) == expected
        assert (
            list(read_expansions(shutil.make_archive(f"{root}/all", "zip", root, "predictions"))) == expected
        )


@pytest.mark.parametrize(
    ("name", "content", "first_queries"),
    [
        (
            "predicted_queries_topk.txt-1004000",
            "what is fog, or mist\n\nwhy, then\n",
            ["what is fog, or mist"],
        ),
        ("queries.txt.gz", "fog\r\n\r\nwhy, then", ["fog"]),
        ("doc2query.tsv", "what is fog\twhy fog\n\t\nwhy it rains\t\n", ["what is fog", "why fog"]),
    ],
)
def test_read_expansions_single_file_counts_blank_lines(write_file, name, content, first_queries):
    expansions = list(read_expansions(write_file(name, content)))
    assert expansions[:2] == [("0", first_queries), ("1", [])]
    assert expansions[2][0] == "2"


def test_read_expansions_ids_with_spaces_stay_ids(write_file):
    assert list(read_expansions(write_file("e.tsv", "my old notes.md\tfog\n"))) == [
        ("my old notes.md", ["fog"])
    ]


def test_read_expansions_merged_copies_beside_samples_are_skipped(directory):
    expected = list(read_expansions(directory))
    for name in ("predicted_queries_topk.txt000-1004000", "predicted_queries_topk.txt-1004000", "README.txt"):
        (directory / name).write_text("other\n")
    assert list(read_expansions(directory)) == expected


@pytest.mark.parametrize(
    ("pattern", "message"), [("*txt001*", "part 1 of sample 0"), ("*sample001.txt002*", "part 2 of sample 1")]
)
def test_read_expansions_missing_file_raises(directory, pattern, message):
    for path in directory.glob(pattern):
        path.unlink()
    with pytest.raises(InputError, match=message):
        read_expansions(directory)


def test_read_expansions_later_part_alone_raises(directory):
    with pytest.raises(InputError, match="lacks part 0"):
        read_expansions(next(directory.glob("*sample000.txt001*")))


def test_read_expansions_short_sample_raises(directory):
    next(directory.glob("*sample001.txt001*")).write_text("why\n")
    with pytest.raises(InputError, match=r"sample001.txt001-1004000 has 1, .* has 2"):
        list(read_expansions(directory))


def align_ids(directory, ids):
    corpus = open_corpus([{"id": id, "text": "" if id == "empty" else "text"} for id in ids])
    aligned = align_predictions(open_line_predictions(directory), [corpus])
    return {id: int(queries[1].split()[1]) for id, queries in aligned}


@pytest.mark.parametrize(
    ("ids", "expected_lines"),
    [
        ([5, 4, 3, 2, 1, 0], [5, 4, 3, 2, 1, 0]),
        ([4, 1], [4, 1]),
        ([1, 2, 3, 4, 5, 6], range(6)),
        (["a", "empty", "c", "d", "e", "f"], range(6)),
    ],
)
def test_align_predictions_matching_corpus_assigns_lines(directory, ids, expected_lines):
    assert align_ids(directory, ids) == dict(zip(map(str, ids), expected_lines, strict=True))


@pytest.mark.parametrize("ids", [range(5), range(7), [1, 6], ["a", "b"]])
def test_align_predictions_other_record_count_raises(directory, ids):
    with pytest.raises(InputError, match=f"6 lines and the source has {len(ids)} records"):
        align_ids(directory, ids)


def test_align_predictions_iterator_source_raises(directory):
    with pytest.raises(InputError, match="not an iterator"):
        list(align_predictions(open_line_predictions(directory), [open_corpus(iter(["text"]))]))
