"""Batch refits: when they are due, and the process that runs them."""
