"""Maps the columns of a row to ids, text, vectors and metadata."""
