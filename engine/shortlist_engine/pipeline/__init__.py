"""The path of a request. Start at `run.py`."""
