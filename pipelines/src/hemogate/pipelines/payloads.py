"""From a decoded JSON document to a validated message."""

import re
from typing import Any
from unicodedata import normalize

from msgspec import ValidationError, convert

from hemogate.pipelines.state import M

_IDS = frozenset({"sample_id", "patient_id", "patient_authority", "treatment_id", "ward"})


def with_plain_ids(document: Any) -> Any:
    """An id that was sent as a whole number is its digits, and an accent has one spelling."""
    if isinstance(document, dict):
        for field in _IDS.intersection(document):
            if type(id := document[field]) is int or (type(id) is str and not id.isascii()):
                document = document | {field: normalize("NFC", str(id))}
        if "former" in document:
            document = document | {"former": with_plain_ids(document["former"])}
    return document


def parse(document: Any, kind: type[M]) -> M:
    """Raises `msgspec.ValidationError`."""
    document = with_plain_ids(document)
    try:
        return convert(document, kind)
    except ValidationError as error:
        # A critical value must not be lost over a birth date.
        at_fault = re.search(r"`\$\.(\w+)[^`]*`$", str(error))
        if at_fault is None or (name := at_fault[1]) not in kind.dispensable:
            raise
    unread = [*(document.get("unread_fields") or ()), name]
    return parse(
        {key: value for key, value in document.items() if key != name} | {"unread_fields": unread}, kind
    )
