"""The script that someone would write with sentence-transformers to search once: URL INDEX MODELS QUERY."""

import json
import sys

from benchmarks.peers.reference_pipeline import create_search_runner

if __name__ == "__main__":
    url, index, models, query = sys.argv[1:]
    scores = create_search_runner(url, index, **json.loads(models))([("query", query)], batch=8)["query"]
    print(sorted(scores, key=scores.__getitem__, reverse=True)[:5])
