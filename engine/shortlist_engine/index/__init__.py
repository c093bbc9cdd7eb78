"""Vector search. See docs/vector-search.md."""
