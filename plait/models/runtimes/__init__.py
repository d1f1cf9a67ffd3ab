"""Implementations of the `Runtime` and `Decoder` protocols."""
