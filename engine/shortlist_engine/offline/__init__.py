"""The work that is no request: training, evaluation, tuning, export and backup."""
