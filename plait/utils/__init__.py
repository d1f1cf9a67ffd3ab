"""General-purpose helpers that know nothing about search."""
