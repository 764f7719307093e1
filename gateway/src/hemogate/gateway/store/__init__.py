"""The data folder: one SQLite database with inputs, results, state and models."""
