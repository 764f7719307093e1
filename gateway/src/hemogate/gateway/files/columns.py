"""What each column holds, as far as its header, the other headers and the options tell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from hemogate.gateway.analyzers.profile import GENERIC, IGNORED, PASSED_ON, Profile
from hemogate.gateway.files.names import LISTING, Heading, profiles_in, read_heading, squash, with_unit
from hemogate.gateway.files.options import ReadOptions
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.cbc.extras import code_key
from hemogate.pipelines.headers import name_and_unit
from hemogate.pipelines.messages import UnusableInput

# Beside these French, Spanish or Italian headers, GR is globules rouges.
_ROMANCE = re.compile(r"gb|globul|plq|plaq|vgm|vcm|[tc]cmh|leucoc[iy]t[eoi]s?|hemoglobin[ae]")


@dataclass
class Column:
    index: int
    header: str
    # A field or analyte, a cell type such as `neut`, a listing's column, `passed_on` or `ignored`. Empty if unknown.
    name: str
    unit: str | None = None
    # Of two columns for one thing, the lower rank is read. A column that the user named has -1.
    rank: int = 0
    # What to multiply by to reach the standard unit.
    factor: float = 1.0
    # The values show that the column is not in the unit that it is read in.
    doubtful: bool = False


def before_unit(header: str) -> str:
    return re.split(r"[(\[]", header[:200])[0].strip()


def profile_of(options: ReadOptions) -> Profile:
    return profiles_in(options.profile_dir).named(options.profile or GENERIC)


def name_columns(titles: Iterable[str], options: ReadOptions) -> list[Column]:
    names = {squash(title): name for title, name in options.columns.items()}
    units = {squash(title): unit for title, unit in options.units.items()}
    columns, profile = [], profile_of(options)
    for index, title in enumerate(titles):
        key = squash(title)
        heading = _named_by_user(title, names[key]) if key in names else read_heading(title)
        columns.append(Column(index, title, *(heading or _named_by_profile(title, profile))))
    for column in columns:
        if column.name in ("gran", "gran_abs") and column.rank >= 0 and _is_red_cells(column, columns):
            column.name = "rbc"
        if unit := units.get(squash(column.header)) or units.get(squash(column.name)):
            if not column.name:
                raise UnusableInput(f'--unit: say what it is with --column "{column.header}=NAME"')
            column.name, column.unit, _ = with_unit(column.name, unit)
    return columns


def _named_by_profile(title: str, profile: Profile) -> Heading:
    """For a header that is no usual name: what the analyzer's profile or a listing calls it, if anything."""
    code, unit = before_unit(title), name_and_unit(title[:200])[1] or "%" * ("%" in title)
    names = [*profile.tests.get(code_key(code), ()), profile.role_by_pattern(code)]
    usable = (IGNORED, PASSED_ON) if read_heading(code) else (IGNORED, PASSED_ON, *ANALYTES)
    name = LISTING.get(squash(title)) or next(filter(usable.__contains__, names), None)
    return Heading(name or "", unit or None, 1)


def _named_by_user(title: str, name: str) -> Heading:
    if not name or name in LISTING.values():
        return Heading(name or IGNORED, None, -1)
    if (heading := read_heading(name)) is None:
        raise UnusableInput(f"--column: {name} is no field or analyte, such as sample_id, measured_at or hgb")
    # A unit in the header still holds.
    spelled = read_heading(f"{heading.name} {title.strip().removeprefix(before_unit(title))}")
    units = (each.unit for each in (heading, spelled, read_heading(title)) if each and each.unit)
    return with_unit(heading.name, next(units, None))._replace(rank=-1)


def _is_red_cells(column: Column, columns: list[Column]) -> bool:
    """GR is red cells in French, and granulocytes on a 3-part analyzer."""
    names = {other.name.partition("_")[0] for other in columns}
    if not re.match(r"g\.?r\b(?!\W*#)", column.header.lower()) or "rbc" in names:
        return False
    romance = any(_ROMANCE.match(squash(other.header)) for other in columns)
    if not romance and names.isdisjoint(("lymph", "mid", "mono")):
        raise UnusableInput(
            f'"{column.header}" may be red cells or granulocytes; give --column "{column.header}=rbc", '
            f'--column "{column.header}=gran_abs" or --column "{column.header}=gran_pct"'
        )
    return romance
