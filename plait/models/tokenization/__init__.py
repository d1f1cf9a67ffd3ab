"""Converts text to the token ids that the runtimes read."""
