import plait

DOCUMENT_IDS = [f"d{number}" for number in range(300)]


def test_evaluate_retrieval_k_above_100_keeps_k_ids():
    result = plait.evaluate_retrieval(
        [{"query": "rain", "relevant": {"d150"}}], lambda query, k: DOCUMENT_IDS, k=200
    )
    assert result["per_query"]["retrieved"][0] == DOCUMENT_IDS[:200]


def test_evaluate_run_cutoff_above_100_keeps_hits_to_cutoff():
    run = {"q1": {document_id: -rank for rank, document_id in enumerate(DOCUMENT_IDS)}}
    report = plait.evaluate(None, None, {"q1": {"d150": 1}}, {"run": run}, measures="R@250")
    assert [document_id for document_id, _ in report.systems["run"].rankings["q1"]] == DOCUMENT_IDS[:250]
