"""Request and server limits. Keep docs/serving.md consistent with them."""

MAX_BODY_BYTES = 1_048_576
BODY_TIMEOUT_SECONDS = 10
#: Allows the most deeply nested filter that a search accepts.
MAX_JSON_DEPTH = 20
MAX_QUERY_CHARACTERS = 10_000
MAX_LIMIT = 100
MAX_OFFSET = 900
MAX_FACET_FIELD_COUNT = 20
MAX_FACET_LIMIT = 1000
MAX_FIELD_CHARACTERS = 1000
MAX_PIPELINE_CHARACTERS = 2000
MAX_STAGE_COUNT = 16
MAX_STAGE_DEPTH = 1000
#: Summed over the reranking stages of a pipeline.
MAX_RERANKED_DOCUMENTS = 300
#: Includes the searches that are running.
MAX_QUEUED_SEARCHES = 64
MAX_CONNECTIONS = 512
