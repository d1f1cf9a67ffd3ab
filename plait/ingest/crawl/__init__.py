"""A website as a source for ingest.

`worker` runs Scrapy in a child process, and only that process imports `spider`, `middlewares` and `pages`.
`process` receives a `Visit` for each URL, `site_graph` merges duplicates, and `source` yields the documents.
"""
