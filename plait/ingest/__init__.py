"""From records to a searchable index: passages, vectors, expansions and the indexing job."""
