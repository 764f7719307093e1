"""Newborn jaundice from the colour of the skin."""
