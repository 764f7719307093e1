"""The link to the broker: inputs in, results and status out."""
