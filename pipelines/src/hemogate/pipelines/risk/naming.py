"""How the estimators read a DataFrame's column names, or a dict's keys."""

import re
from collections.abc import Hashable
from functools import lru_cache

from hemogate.pipelines.analytes import count_named
from hemogate.pipelines.cbc.messages import AGE_FIELDS

_ALIASES = {"age": "age_years", "gender": "sex"}
_OTHER_AGE = re.compile(r"age[\W_].*|dob|(date.of.)?birth(.?da(te|y))?")
_UNIT = re.compile(r"(l|%|mm3|pg)\W*$")


@lru_cache(maxsize=256)
def usual_names(given: tuple[Hashable, ...]) -> dict[Hashable, str]:
    """Each given name's standard form.

    A name that cannot be read is refused if it appears to be the only source of an analyte or of the age,
    since ignoring it would change the score.
    """
    lowered = {each: str(each).strip().lower() for each in given}
    aliases = {alias: name for alias, name in _ALIASES.items() if name not in lowered.values()}
    names = {each: count_named(name) or aliases.get(name, name) for each, name in lowered.items()}
    read = set(names.values())
    for each, name in names.items():
        if read.isdisjoint(AGE_FIELDS) and _OTHER_AGE.fullmatch(name):
            raise ValueError(f"{each!r} is not read: give the age as one of {', '.join(AGE_FIELDS)}")
        if not count_named(name) and (analyte := _before_unit(name)) and analyte not in read:
            raise ValueError(
                f"{each!r} is not read: name it {analyte}, in the usual unit. read_table does that for a file."
            )
    return names


def _before_unit(name: str) -> str | None:
    gaps = [gap.start() for gap in re.finditer(r"[\s_(\[]", name)] if _UNIT.search(name) else []
    return next(filter(None, (count_named(name[:end]) for end in reversed(gaps))), None)
