import random

import pytest

import plait
from plait.errors import InputError, UnavailableError
from plait.eval.rendering.html.charts import Axis
from plait.eval.rendering.html.figures import compute_interpolated_precision
from tests.eval.fruit_collection import DOCUMENTS, QRELS, RUN, evaluate_systems
from tests.support.fake_models import HashEncoder, HashReranker

MARKUP = '"></title></style><script>window.ran = 1</script><img src=x onerror="window.ran = 1">'


@pytest.fixture
def fruit_index(tmp_path):
    index = plait.Index(dir=tmp_path, model=HashEncoder(), reranker=HashReranker())
    index.ingest(DOCUMENTS)
    return index


@pytest.fixture
def open_report(page, tmp_path):
    """Returns a function that opens a report in the browser and checks the invariants of every report."""

    def open_report(report):
        path, browser_events = tmp_path / "report.html", []
        report.to_html(path)
        page.on("request", lambda request: browser_events.append(request.url))
        page.on("console", lambda message: browser_events.append(message.text))
        page.goto(path.as_uri())
        assert browser_events == [path.as_uri()], "nothing else is fetched, and the browser logs no error"
        assert page.locator("script, img, link, [href], [src]").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return path

    return open_report


def get_texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def get_section_ids(page):
    return page.locator("section").evaluate_all("sections => sections.map(section => section.id)")


def test_to_html_two_systems_shows_report_values(fruit_index, open_report, page):
    open_report(evaluate_systems(fruit_index))
    assert get_texts(page, "#scorecard .mean") == ["1.0000", "0.5000", "0.2500", "0.2500"]
    assert get_texts(page, "#scorecard .best") == ["1.0000", "0.5000"]
    assert get_texts(page, "#significance .preformatted")[:4] == [
        "-0.7500",
        "-3.9266 to +2.4266",
        "0.2048",
        "0/0/2",
    ]
    assert get_texts(page, "#per-query .worse title") == ["-0.5000 q1 apple", "-1.0000 q2 green"]
    q1_height, q2_height = page.locator("#per-query .worse").evaluate_all(
        "bars => bars.map(bar => bar.getBBox().height)"
    )
    assert q2_height == pytest.approx(2 * q1_height)
    assert "Not in the index 1" in get_texts(page, "#diagnosis tbody tr")
    assert get_texts(page, "#worst .query") == ["green", "apple"]
    collapsed_query = page.locator("#worst details").last
    assert not collapsed_query.locator(".rankings").is_visible()
    collapsed_query.locator("summary").click()
    assert get_texts(collapsed_query, ".hits li") == ["1 Apple apple 2", "1 Lime lime", "2 Apple apple 2"]
    left, right = (column.bounding_box() for column in collapsed_query.locator(".hits").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]


def test_to_html_narrow_viewport_shows_every_section_in_both_color_schemes(fruit_index, open_report, page):
    page.set_viewport_size({"width": 380, "height": 800})
    open_report(
        evaluate_systems(fruit_index, {"bm25": "bm25", "reranked": "rerank(rrf(bm25, dense))", "saved": RUN})
    )
    expected = ["scorecard", "significance", "trade-offs", "per-query", "sweeps", "diagnosis", "worst"]
    assert get_section_ids(page) == expected
    assert get_texts(page, "#sweeps h3") == [
        "Fusion weight of rrf(bm25, dense)",
        "Rerank depth of rerank(rrf(bm25, dense))",
    ]
    assert get_texts(page, "#trade-offs figure:first-child .marker text") == ["A", "B"]
    background_red_script = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))"
    assert page.evaluate(background_red_script) > 200
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background_red_script) < 50


def test_to_html_markup_in_user_text_is_escaped(fruit_index, open_report, page):
    fruit_index.ingest([{"id": "<b>id</b>", "title": MARKUP, "text": "script"}])
    run = {"<i>q</i>": {"<b>id</b>": 2, "lime": 1}}
    qrels = {"<i>q</i>": {"lime": 1}}
    report = plait.evaluate(
        fruit_index, {"<i>q</i>": MARKUP}, qrels, {"bm25": "bm25", MARKUP + "\udcff": run}
    )
    report.warnings.append(MARKUP)
    open_report(report)
    assert page.evaluate("window.ran") is None
    assert page.locator("b, i").count() == 0
    assert get_texts(page, ".query") == [MARKUP]
    assert get_texts(page, ".hits .document")[0] == f"{MARKUP} <b>id</b>"
    assert get_texts(page, "#scorecard .system-label")[1] == f"B{MARKUP}?"


@pytest.mark.parametrize(("grades", "bar_count"), [({"apple": 1}, 1), ({"pear": 1}, 0), ({"apple": 0}, 0)])
def test_to_html_one_run_and_one_query_renders(open_report, page, grades, bar_count):
    open_report(plait.evaluate(None, None, {"q1": grades}, {"saved": RUN}))
    assert get_section_ids(page)[:3] == ["scorecard", "trade-offs", "per-query"]
    assert get_texts(page, "#trade-offs h3") == ["Precision and recall"]
    assert page.locator(".bars path").count() == bar_count


def test_to_html_5000_queries_writes_small_page(open_report, page):
    qrels = {f"q{number}": {"d0": 1} for number in range(5000)}
    generator = random.Random(0)

    def generate_run(boost):
        return {
            query: {f"d{number}": generator.random() + (boost if number == 0 else 0) for number in range(12)}
            for query in qrels
        }

    runs = {"base": generate_run(0.3), "better": generate_run(0.6), "worse": generate_run(0)}
    path = open_report(plait.evaluate(None, None, qrels, runs, measures="RR"))
    assert path.stat().st_size < 250_000
    assert get_texts(page, "#scorecard [title]") == ["▲", "▼"]
    assert page.locator("#worst details").count() == 16


def test_to_html_unavailable_index_omits_only_titles(fruit_index, open_report, page, monkeypatch):
    def raise_unavailable():
        raise UnavailableError("Connection failed.")

    report = evaluate_systems(fruit_index)
    monkeypatch.setattr(fruit_index.backend, "get_active_generation", raise_unavailable)
    open_report(report)
    assert get_texts(page, ".hits .document")[0] == "lime"


def test_to_html_missing_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        plait.evaluate(None, None, QRELS, {"saved": RUN}).to_html(tmp_path / "no" / "report.html")


def test_compute_interpolated_precision_equals_manual_values():
    qrels = {"q": {"a": 1, "b": 2, "c": 1, "d": 1, "x": 0}}
    report = plait.evaluate(None, None, qrels, {"run": {"q": {"a": 5, "x": 4, "y": 3, "b": 2, "c": 1}}})
    # Precision is 1, 2/4 and 3/5 at recall 1/4, 2/4 and 3/4.
    assert compute_interpolated_precision(report.systems["run"], qrels, 1) == [1] * 3 + [0.6] * 5 + [0] * 3
    assert compute_interpolated_precision(report.systems["run"], qrels, 2) == [0.25] * 11


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([0, 1], [0, 0.2, 0.4, 0.6, 0.8, 1]),
        ([-0.3, 0.7], [-0.4, -0.2, 0, 0.2, 0.4, 0.6, 0.8]),
        ([1], [0.995, 1]),
    ],
)
def test_axis_create_linear_ticks_are_round_and_cover_values(values, ticks):
    assert Axis.create_linear("", values).ticks == ticks
