"""Rankers, one algorithm a file."""
