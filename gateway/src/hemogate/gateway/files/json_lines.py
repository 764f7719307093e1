"""JSON Lines, or a JSON array, of input messages or of flat records."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from msgspec import DecodeError, json

from hemogate.gateway.files.cells import with_own_unit
from hemogate.gateway.files.columns import name_columns
from hemogate.gateway.files.names import count_analytes
from hemogate.gateway.files.numbers import as_text
from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.source import Source
from hemogate.gateway.files.table import MAX_COLUMNS, Row, Table
from hemogate.pipelines.analytes import chemistry_named, count_named
from hemogate.pipelines.messages import UnusableInput

# The first field that a message has tells its kind.
_KIND_BY_FIELD = {
    "values": "cbc", "absorbance": "spectrum", "image": "skin", "images": "skin", "features": "skin",
    "bilirubin": "bilirubin-reference", "jaundiced": "bilirubin-reference", "abnormal": "smear",
    "reviewed_at": "smear", "event": "treatment", "drawn_at": "hct-reference",
}  # fmt: skip
_SAMPLES = ("cbc", "chemistry", "skin")
_TOPIC = re.compile(r"hemogate/[^/]+/(?:in/([^/]+)/([^/]+)|out/.*|status)")
# As `mosquitto_sub -v` prints a message.
_WITH_TOPIC = re.compile(r"(hemogate/\S+) (\{.*)")
# Python writes these for a missing number, though JSON has no such words.
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+")|-?Infinity|NaN')
_REMARK = re.compile(r"(?m)^(```|#|//).*")
MAX_CHARACTERS = 32 * 1024 * 1024

# An object with its line number, or what is wrong with that line.
Numbered = tuple[int | None, dict[str, Any] | str]
# A kind, a device, fields and a line. A bad message has the cause in place of its fields.
Message = tuple[str, str | None, dict[str, Any] | str, int | None]


def is_json(source: Source) -> bool:
    if re.search(r'"resourceType"\s*:|xmlns="http://hl7.org/fhir"', source.opening):
        raise UnusableInput("it is FHIR, which is not read; export the results as HL7 v2 or as a table")
    return bool(re.search(r'^\s*(\{\s*"|\[\s*\{|hemogate/\S+ \{)', source.opening, re.MULTILINE))


def _decode(text: str) -> Any:
    """The document, or else the error."""
    if "NaN" in text or "Infinity" in text:
        text = _NOT_FINITE.sub(lambda found: found[1] or "null", text)
    try:
        return json.decode(text)
    except (DecodeError, RecursionError) as error:
        return error


def _as_object(document: Any) -> dict[str, Any] | str:
    if isinstance(document, dict):
        return document
    return f"not JSON: {document}" if isinstance(document, Exception) else "not a JSON object"


def documents(source: Source) -> Iterator[Numbered]:
    """Each object with its line number or, in an array, its position."""
    indented = re.match(r"[^{]*\{\s*\n", source.opening)
    if indented or source.opening.startswith("["):
        if len(text := source.text(MAX_CHARACTERS + 1)) > MAX_CHARACTERS:
            raise UnusableInput(f"one JSON document has a limit of {MAX_CHARACTERS >> 20} MB; use JSON Lines")
        if not isinstance(whole := _decode(_REMARK.sub("", text)), Exception):
            yield from enumerate(map(_as_object, whole if isinstance(whole, list) else [whole]), 1)
            return
        if indented:
            raise UnusableInput(f"it is not JSON: {whole}")
    for line, text in source.lines(MAX_CHARACTERS):
        if (text := text.strip().removesuffix(",")) not in ("", "[", "]") and not _REMARK.match(text):
            printed = _WITH_TOPIC.fullmatch(text)
            yield line, {"topic": printed[1], "payload": printed[2]} if printed else _as_object(_decode(text))


def holds_messages(objects: Iterator[Numbered]) -> bool:
    """False for flat records such as {"id": 7, "Hb": 13.1}, which are the rows of a table."""
    keys = {key.lower() for _, found in islice(objects, 100) if isinstance(found, dict) for key in found}
    listing = not keys.isdisjoint(("value", "result", "valuenum"))
    flat = listing or count_analytes(keys - {"hct", "bilirubin"})
    return bool(keys & {"values", "payload"}) or not flat


def read_messages(objects: Iterator[Numbered], kind: str | None) -> Iterator[Message]:
    for number, (line, document) in enumerate(objects, 1):
        device, own = None, kind
        if isinstance(document, dict) and (topic := _TOPIC.fullmatch(str(document.get("topic")))):
            if not topic[1]:
                continue
            (own, device), payload = topic.groups(), document.get("payload", document)
            document = _as_object(_decode(payload) if isinstance(payload, str) else payload)
        if isinstance(document, str):
            yield own or "cbc", device, document, line
            continue
        fields = {key.strip().lower(): value for key, value in document.items()}
        own = own or _kind_of(fields)
        if own in _SAMPLES and fields.get("sample_id") in (None, ""):
            fields["sample_id"] = f"no-id-row-{number}" if "sample_id" in fields else f"row-{number}"
        if own in (*_SAMPLES, "spectrum") and fields.get("measured_at") in (None, ""):
            fields |= {"measured_at": None, "undated": True}
        yield own, device, fields, line


def _kind_of(fields: dict[str, Any]) -> str:
    kind = next((kind for field, kind in _KIND_BY_FIELD.items() if field in fields), None)
    if kind == "cbc" and isinstance(values := fields["values"], dict):
        chemistry = not any(map(count_named, values)) and any(map(chemistry_named, values))
        return "chemistry" if chemistry else kind
    return kind or ("treatment" if "treatment_id" in fields and "measured_at" not in fields else "cbc")


def as_table(objects: Callable[[], Iterator[Numbered]], options: ReadOptions) -> Table:
    """The objects as rows. Analytes, features and wavelengths become columns."""
    header: dict[str, Any] = {}
    for _, document in objects():
        header |= _flatten(document) if isinstance(document, dict) else {}
        if len(header) > MAX_COLUMNS:
            raise UnusableInput(f"there are more different fields than the limit of {MAX_COLUMNS:,}")
    if not header:
        raise UnusableInput("it holds no JSON object")

    def rows() -> Iterator[Row]:
        for number, (line, document) in enumerate(objects(), 1):
            if isinstance(document, str):
                yield line or number, document
            else:
                yield line or number, list(map(as_text, map(_flatten(document).get, header)))

    return Table(name_columns(header, options), rows, options, frozenset(header))


def _flatten(document: dict[str, Any]) -> dict[str, Any]:
    flat = {key: value for key, value in document.items() if not isinstance(value, dict)}
    units = document["units"] if isinstance(document.get("units"), dict) else {}
    for name in sorted(document.keys() - {*flat, "units", "extras"}):
        for key, value in document[name].items():
            header = key if name in ("values", "features") else f"{name}.{key}"
            flat[header] = with_own_unit(as_text(value), as_text(units.get(key)))
    if isinstance(absorbance := flat.pop("absorbance", None), list):
        try:
            steps = (flat["start_nm"] + at * flat["step_nm"] for at in range(len(absorbance)))
            grid = flat.pop("wavelengths_nm", None) or steps
            flat |= {f"{nm:.10g}": value for nm, value in zip(grid, absorbance, strict=True)}
        except (KeyError, TypeError, ValueError):
            raise UnusableInput("a spectrum needs a wavelength for each absorbance") from None
    return flat
