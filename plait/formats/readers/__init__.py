"""Turns bytes and in-memory tables into rows, without giving a meaning to any column."""
