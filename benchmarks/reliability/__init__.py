"""Runs that try to break a real server. Each ends with an error if it does; the tests run short forms."""
