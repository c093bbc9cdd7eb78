"""Candidate generators, one algorithm a file."""
