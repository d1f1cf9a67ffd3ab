"""Converts a reference model to a fast runtime's files, and validates the result."""
