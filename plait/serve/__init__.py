"""The HTTP server: search API, inspection page and online experiments. See docs/serving.md."""
