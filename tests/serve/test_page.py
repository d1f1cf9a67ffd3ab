import json
import subprocess
import sys

from playwright.sync_api import expect

import plait
from plait.formats import read_qrels, read_queries
from tests.serve.helpers import DOCUMENTS, HTML_PAYLOAD, start_server


def submit_query(page, query):
    expect(page.get_by_label("Pipeline", exact=True).first).to_be_visible()
    page.get_by_label("Query").fill(query)
    page.get_by_label("Query").press("Enter")
    expect(page.locator("#columns > section").last.locator(".timings")).to_be_visible()


def test_inspection_page_several_pipelines_shows_hits_with_html_escaped(page, client, index, tmp_path):
    request_urls, console_messages = [], []
    page.on("request", lambda request: request_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    response = page.goto(str(client.base_url))
    assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    page.get_by_role("button", name="Add pipeline").click()
    page.get_by_label("Pipeline", exact=True).last.fill("rrf(bm25, dense)")
    page.get_by_label("Filter").fill('{"year": {"lt": 2003}}')
    submit_query(page, "storm rain")
    page.screenshot(path=tmp_path / "page.png")
    columns = page.locator("#columns > section").all()
    for column, pipeline in zip(columns, ["bm25", "default", "rrf(bm25, dense)"], strict=True):
        hits = index.search("storm rain", pipeline, filter={"year": {"lt": 2003}})
        for article, hit in zip(column.locator("article").all(), hits, strict=True):
            assert article.locator("h2").text_content().endswith(f"{hit.title} ({hit.id})")
            assert article.locator(".passage").text_content() == hit.passage
            ranks = article.locator(".stages td:nth-child(2)").all_text_contents()
            assert ranks == [str(stage_rank.rank) for stage_rank in hit.stages.values()]
        assert column.locator(".timings td:first-child").all_text_contents() == list(hits.seconds)
    html_hit = page.locator("article").first
    expect(html_hit).to_contain_text(HTML_PAYLOAD)
    assert html_hit.locator("mark").all_text_contents() == ["storm", "rain"]
    assert page.evaluate("window.attacked") is None
    assert all(url.startswith(str(client.base_url)) for url in request_urls)
    assert console_messages == []


def test_inspection_page_grades_persist_after_reload_and_export_for_eval(page, client, tmp_path):
    page.goto(str(client.base_url))
    submit_query(page, "storm")
    first_hit = page.locator("article").first
    first_hit.get_by_title("Perfect").click()
    # The grade also applies to the same document in the other column.
    expect(page.locator("[aria-pressed=true]")).to_have_count(2)
    submit_query(page, '"rain"\tfalls')
    first_hit.get_by_title("Related").dblclick()
    expect(page.locator("[aria-pressed=true]")).to_have_count(0)
    first_hit.get_by_title("Not relevant").click()
    irrelevant_id = first_hit.get_attribute("data-id")
    page.reload()
    submit_query(page, "storm")
    expect(first_hit.get_by_title("Perfect")).to_have_attribute("aria-pressed", "true")
    files = {}
    for kind in ("queries", "qrels"):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Export {kind}").click()
        files[kind] = tmp_path / download.value.suggested_filename
        download.value.save_as(files[kind])
    qrels = read_qrels(files["qrels"])
    grades_by_query = {query.text: qrels[query.id] for query in read_queries(files["queries"])}
    assert grades_by_query == {"storm": {"<b> 1": 3}, '"rain"\tfalls': {irrelevant_id: 0}}
    plait.Index(dir=tmp_path).ingest(DOCUMENTS, lexical_only=True)
    options = ["--queries", files["queries"], "--qrels", files["qrels"], "--dir", tmp_path, "--json"]
    command = [sys.executable, "-m", "plait", "eval", "--pipeline", "bm25", "--measure", "nDCG@10", *options]
    assert json.loads(subprocess.check_output(command))["systems"]["bm25"]["nDCG@10"] == 0.5


def test_inspection_page_token_required_prompts_and_shows_errors(page, index):
    with start_server(index, ["ql"], token="right") as client:
        page.goto(str(client.base_url))
        for token, expected_error in (("wrong", "The token is invalid."), ("right", "")):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Use token").click()
            expect(page.locator("#error-message")).to_have_text(expected_error)
        pipeline = page.get_by_label("Pipeline", exact=True).first
        expect(pipeline).to_have_value("ql")
        pipeline.fill("bm26")
        submit_query(page, "storm")
        expect(page.locator("section .error")).to_contain_text("bm26")
        expect(page.locator("article")).to_have_count(1)


def test_swagger_ui_token_entered_searches_without_external_requests(page, index, tmp_path):
    with start_server(index, token="right") as client:
        page.goto(str(client.base_url))
        expect(page.get_by_label("Token")).to_be_visible()
        request_urls, console_messages = [], []
        page.on("request", lambda request: request_urls.append(request.url))
        # Chromium reports each Content-Security-Policy violation as a console error.
        page.on("console", lambda message: console_messages.append((message.type, message.text)))
        page.get_by_role("link", name="API").click()
        page.get_by_role("button", name="Authorize", exact=True).click()
        page.locator(".auth-container input").fill("right")
        page.get_by_role("button", name="Apply credentials").click()
        page.get_by_role("button", name="Close", exact=True).last.click()
        page.locator("#operations-default-search_search_post .opblock-summary-control").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        response_row = page.locator(".live-responses-table .response")
        expect(response_row.locator(".response-col_status")).to_have_text("200")
        expect(response_row).to_contain_text(f'"id": "{index.search("what causes rain")[0].id}"')
        page.screenshot(path=tmp_path / "docs.png", full_page=True)
        policy = client.get("/docs").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self' 'sha256-")
    assert "unsafe" not in policy
    assert [url for url in request_urls if not url.startswith((f"{client.base_url}/", "data:"))] == []
    assert [text for level, text in console_messages if level in ("error", "warning")] == []
