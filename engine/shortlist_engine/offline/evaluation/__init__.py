"""Measures pipelines on held-out events. See docs/evaluation.md."""
