"""A WSGI application that searches before gunicorn forks its workers. `GET /N` searches as tenant N."""

import json
import os

import plait

index = plait.Index(os.environ["TEST_INDEX"])
index.search("token0", "bm25")


def application(environ, start_response):
    number = environ["PATH_INFO"].strip("/")
    hits = index.search(f"token{number}", "bm25", filter={"tenant": f"t{number}"})
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({"ids": [hit.id for hit in hits], "pid": os.getpid()}).encode()]
