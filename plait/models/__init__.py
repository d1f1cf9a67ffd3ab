"""Encoders, rerankers and query generators, with their conversion, cache and runtimes."""
