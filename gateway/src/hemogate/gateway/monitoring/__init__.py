"""Prometheus metrics. No label ever names a patient, a sample or a treatment."""
