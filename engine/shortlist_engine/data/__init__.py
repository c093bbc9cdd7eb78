"""The value types, and the way from stored rows to the arrays that components read."""
