"""Column headers as people write them: `Free T4 (pmol/L)`, `age(day)`."""

import re
import unicodedata
from functools import lru_cache


def plain_unit(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).lower().replace(" ", "").replace("μ", "u").replace("mc", "u")


@lru_cache(maxsize=4096)
def name_and_unit(header: str) -> tuple[str, str]:
    """The name in lower case with underscores, and the unit in its brackets or an empty string."""
    name, _, unit = unicodedata.normalize("NFKC", header).replace("[", "(").partition("(")
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_"), plain_unit(unit.strip().rstrip(")]"))
