"""A generated shop, for a first look at Shortlist and for tests."""
