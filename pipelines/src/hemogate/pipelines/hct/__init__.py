"""Hematocrit from the absorbance spectra of a dialysis line."""
