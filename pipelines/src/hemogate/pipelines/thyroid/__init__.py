"""Thyroid status from TSH and free T4, and TSH estimated from the other tests."""
