"""The HTTP side: listeners, metrics and health."""
