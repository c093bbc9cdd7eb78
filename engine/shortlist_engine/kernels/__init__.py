"""Compiled array routines, and the threads that a fit runs on."""
