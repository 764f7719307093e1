"""Analyzers that speak ASTM or HL7: their links, their dialects, and their files."""
