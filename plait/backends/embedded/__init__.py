"""The in-process backend: tantivy for text and documents, and exact search for vectors."""
