"""Training: `train.py` takes a workspace from its store to an active snapshot, through `fit.py`."""
