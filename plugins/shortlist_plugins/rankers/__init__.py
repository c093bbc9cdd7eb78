"""Rankers: a file or a folder for each."""
