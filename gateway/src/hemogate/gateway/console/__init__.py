"""The bench console: pages rendered by the gateway, and the forms that feed its intake."""
