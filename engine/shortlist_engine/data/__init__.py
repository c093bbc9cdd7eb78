"""From stored rows to the arrays that components read."""
