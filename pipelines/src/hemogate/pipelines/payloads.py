"""From a decoded JSON document to a validated message."""

from typing import Any

from msgspec import convert

from hemogate.pipelines.state import M


def parse(document: Any, kind: type[M]) -> M:
    """Raises `msgspec.ValidationError`. An id sent as a whole number is read as its digits."""
    if isinstance(document, dict):
        for field in ("sample_id", "patient_id", "treatment_id"):
            if type(document.get(field)) is int:
                document = document | {field: str(document[field])}
    return convert(document, kind)
