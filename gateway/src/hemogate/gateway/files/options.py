"""What a user can say about a file that the file does not say itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hemogate.gateway.terminal import print_note


@dataclass(frozen=True)
class ReadOptions:
    # From a header to what the column holds; an empty name leaves the column unread.
    columns: Mapping[str, str] = field(default_factory=dict)
    # From a header or an analyte to its unit.
    units: Mapping[str, str] = field(default_factory=dict)
    dates: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    join: Path | None = None
    kind: str | None = None
    profile: str | None = None
    # Called with a note on anything in the file that was skipped or converted.
    note: Callable[[str], None] = print_note
    profile_dir: Path | None = None
