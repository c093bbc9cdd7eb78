"""The jobs that shops and feeds bring, each beside the baseline that a user would write in ten lines."""
