"""The phototherapy threshold of NICE CG98, by age and by completed weeks of gestation at birth."""

from collections.abc import Sequence

import numpy as np

from hemogate.pipelines.analytes import CHEMISTRY
from hemogate.pipelines.jaundice.messages import Skin

# Below this gestation a serum test is always advised, so its line is the lowest that a skin reading can pass.
# It is assumed when the gestation is not given.
PRETERM_WEEKS = 35
_TERM_WEEKS = 38
_MG_DL_PER_UMOL_L = CHEMISTRY["tbil"].factors["umol/l"]


def weeks_of(message: Skin) -> int:
    return int(message.gestation_weeks or PRETERM_WEEKS)


def lowest_line(message: Skin, term_line: Sequence[tuple[float, float]]) -> float:
    """The lowest treatment line that could apply, given what is known of the infant's age and gestation."""
    return treatment_line(message.youngest_hours or 0, weeks_of(message), term_line)


def treatment_line(age_hours: float, weeks: int, term_line: Sequence[tuple[float, float]]) -> float:
    """In mg/dL. Under 38 weeks it rises from 40 µmol/L at birth to 10 × weeks - 100 at 72 hours.

    It is never above `term_line`, which a site may have lowered.
    """
    hours, levels = zip(*term_line, strict=True)
    term = float(np.interp(age_hours, hours, levels))
    if weeks >= _TERM_WEEKS:
        return term
    return min(term, _MG_DL_PER_UMOL_L * float(np.interp(age_hours, [0, 72], [40, 10 * weeks - 100])))
