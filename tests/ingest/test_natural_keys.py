"""Columns such as `sku` as ids, across runs."""

import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from plait.ingest.key_resolver import rename_documents
from tests.support.format1 import ingest_as_format1
from tests.support.helpers import get_counts, get_ids, read_stored_documents, write_jsonl

#: Gives the ids that release 0.1.0 gave to a source without an id column.
GENERATED = plait.Columns(generate_ids=True)


def create_products(count=3, price=10, key="sku"):
    return [
        {key: f"K{number}", "name": f"Kettle {number}", "description": f"Boils {number} cups", "price": price}
        for number in range(count)
    ]


def read_prices(index):
    return {id: document.metadata["price"] for id, document in read_stored_documents(index).items()}


@pytest.fixture
def embedded_index(tmp_path, encoder):
    return plait.Index(dir=tmp_path, model=encoder)


@pytest.mark.parametrize("key", ["sku", "objectID", "product_id"])
def test_ingest_price_change_updates_product(embedded_index, tmp_path, key):
    index = embedded_index
    index.ingest(write_jsonl(tmp_path / "monday.jsonl", create_products(key=key)))
    report = index.ingest(write_jsonl(tmp_path / "tuesday.jsonl", create_products(price=12, key=key)))
    assert (get_counts(report), report.embedded, report.warnings) == ((3, 0, 0), 0, [])
    assert read_prices(index) == {"K0": 12, "K1": 12, "K2": 12}
    assert get_ids(index.search("kettle", "bm25", filter={key: "K1"})) == ["K1"]


@pytest.mark.parametrize(("key", "prune"), [("sku", False), ("product_id", True)])
def test_ingest_rewritten_row_from_same_source_updates_product(embedded_index, key, prune):
    for text in ("Kettle", "Teapot"):
        embedded_index.ingest([{key: "K0", "text": text}], source_name="catalog", prune=prune)
    assert (embedded_index.count(), embedded_index.get("K0").text) == (1, "Teapot")


@pytest.mark.parametrize("mode", ["format 1", "upgraded", "rebuild"])
def test_ingest_index_with_generated_ids_renames_without_embedding(create_index, encoder, mode):
    index, products = create_index(model=encoder), create_products()
    ingest_as_format1(index, products, columns=GENERATED, id_prefix="a/")
    if mode == "upgraded":
        index.ingest(rebuild=True)
    products[1]["price"] = 12

    report = index.ingest(products, id_prefix="a/", rebuild=mode == "rebuild")

    assert (report.renamed, report.embedded, report.rejected) == (3, 0, 0)
    assert read_prices(index) == {"a/K0": 10, "a/K1": 12, "a/K2": 10}
    assert get_ids(index.search("Kettle 2\nBoils 2 cups", "dense", filter={"sku": "K2"})) == ["a/K2"]
    assert get_counts(index.ingest(products, id_prefix="a/")) == (0, 3, 0)


@pytest.mark.parametrize("key", ["sku", "product_id"])
def test_ingest_prune_removes_duplicates_from_price_changes(embedded_index, key):
    for price in (10, 11):
        embedded_index.ingest(create_products(price=price, key=key), columns=GENERATED, source_name="catalog")
    report = embedded_index.ingest(create_products(price=12, key=key), source_name="catalog", prune=True)
    assert (report.renamed, report.pruned, report.embedded) == (3, 3, 0)
    assert read_prices(embedded_index) == {"K0": 12, "K1": 12, "K2": 12}


def test_ingest_after_interrupted_rename_removes_old_id(embedded_index, monkeypatch):
    embedded_index.ingest(create_products(1), columns=GENERATED)
    [old_id] = read_prices(embedded_index)
    with embedded_index.backend.open_writer() as writer, monkeypatch.context() as patch:
        generation = writer.get_active_generation()
        patch.setattr(generation, "delete_documents", lambda ids: None)
        rename_documents(generation, {old_id: "K0"})
    assert embedded_index.count() == 2
    embedded_index.ingest(create_products(1))
    assert read_prices(embedded_index) == {"K0": 10}


def test_ingest_key_stops_being_unique_doubles_nothing(embedded_index):
    embedded_index.ingest(create_products(), source_name="catalog")
    products = [
        *create_products(price=12),
        {"sku": "K0", "name": "Lid", "price": 1},
        {"sku": "", "name": "Pan", "price": 2},
    ]
    for expected_counts in ((5, 0, 0), (0, 5, 0)):
        assert get_counts(embedded_index.ingest(products, source_name="catalog")) == expected_counts
        assert sorted(read_prices(embedded_index).values()) == [1, 2, 12, 12, 12]


def test_ingest_source_gains_preferred_key_column_doubles_nothing(embedded_index):
    products = create_products(key="product_id")
    embedded_index.ingest(products, source_name="catalog")
    products = [product | {"sku": f"S{number}"} for number, product in enumerate(products)]
    assert embedded_index.ingest(products, source_name="catalog").embedded == 0
    assert read_prices(embedded_index).keys() == {"S0", "S1", "S2"}


@pytest.mark.parametrize("key", ["sku", "product_id"])
def test_ingest_foreign_key_unique_in_its_file_overwrites_nothing(embedded_index, key):
    embedded_index.ingest(create_products(key=key), source_name="catalog")
    report = embedded_index.ingest([{key: "K0", "text": "It leaks"}], source_name="reviews")
    assert (embedded_index.count(), embedded_index.get("K0").title) == (4, "Kettle 0")
    assert "'K0'" in report.warnings[0]


def test_ingest_key_equal_to_id_of_later_source_rejects_nothing(embedded_index):
    report = embedded_index.ingest(
        create_products(), [{"id": "K0", "text": "A manual"}], create_products(price=12)
    )
    assert (get_counts(report), embedded_index.get("K0").text) == ((7, 0, 0), "A manual")


def test_ingest_identical_rows_rejects_the_second(embedded_index):
    assert get_counts(embedded_index.ingest(create_products() * 2)) == (3, 0, 3)


def test_ingest_failing_source_keeps_earlier_keyed_records(embedded_index, small_batches):
    def read_products():
        yield from create_products(200)
        raise OSError("connection reset")

    with pytest.raises(OSError, match="connection reset"):
        embedded_index.ingest(read_products())
    assert embedded_index.get("K0").title == "Kettle 0"


@pytest.mark.parametrize("rebuild", [False, True])
def test_ingest_partitions_with_repeated_key_lose_nothing(create_index, encoder, rebuild):
    index = create_index(model=encoder)
    products = create_products(200) + [
        {"sku": f"K{number}", "name": "Lid", "price": 1} for number in range(4)
    ]
    index.ingest(products, columns=GENERATED)
    reports = [index.ingest(products, shard=f"{number}/3", rebuild=rebuild) for number in (1, 2, 3)]
    assert [sum(getattr(report, name) for report in reports) for name in ("read", "renamed", "embedded")] == [
        204,
        196,
        0,
    ]
    assert (reports[-1].live, index.count(), index.get("K4").title) == (True, 204, "Kettle 4")


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from(["", "p", "q", "r"]), min_size=1, max_size=4), min_size=2, max_size=3)
)
def test_ingest_any_files_of_reviews_keeps_each_row_once(files):
    sources = [
        [
            {"product_id": key, "text": f"Review {file_number} {row_number}"}
            for row_number, key in enumerate(keys)
        ]
        for file_number, keys in enumerate(files)
    ]
    rows = [row for source in sources for row in source]
    with tempfile.TemporaryDirectory() as directory, plait.Index(dir=directory) as index:
        for source in [*sources, rows[::-1]]:
            assert index.ingest(source, source_name="daily", lexical_only=True).rejected == 0
        texts = [document.text for document in read_stored_documents(index).values()]
    assert sorted(texts) == sorted(row["text"] for row in rows)
