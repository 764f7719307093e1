"""PromQL that follows the dashboards' variables."""

DEVICE = 'device=~"$device"'


def metric(name: str, *matchers: str) -> str:
    return f"""hemogate_{name}{{{", ".join(('instance="$instance"', *matchers))}}}"""


def rate(name: str, *matchers: str, by: str = "") -> str:
    return _summed(f"rate({metric(name, *matchers)}[$__rate_interval])", by)


def count(name: str, *matchers: str, by: str = "", over: str = "$__range") -> str:
    """How much a counter rose, by default over the time that the dashboard shows."""
    return _summed(f"increase({metric(name, *matchers)}[{over}])", by)


def _summed(expression: str, by: str) -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"
