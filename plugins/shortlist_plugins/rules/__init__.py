"""Business rules, one a file."""
