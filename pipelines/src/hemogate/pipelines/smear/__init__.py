"""Smear review that learns: labels, the audit, cutoffs, and their validation."""
