"""Searches for better settings than training's own. See docs/evaluation.md."""
