"""Content-based filtering, from items' attributes alone."""

from shortlist_plugins.generators.content.generator import Content

__all__ = ["Content"]
