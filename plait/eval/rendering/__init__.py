"""Renders an `EvaluationResult` as text, Markdown, CSV or HTML."""
