"""Complete blood counts: units, checks, critical values and the release decision."""
