"""Describes transformer architectures as data and extracts their weights, for any runtime."""
