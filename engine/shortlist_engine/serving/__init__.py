"""The active snapshot, and all that changes after it."""
