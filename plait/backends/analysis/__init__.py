"""Text analysis. It runs in the client, so that every backend indexes and searches the same terms."""
