"""What the served slates led to, and what the experiments show. See docs/experiments.md."""
