"""Whether to measure serum bilirubin. No advice clears an infant, and what cannot be assessed needs the test."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hemogate.pipelines.flags import Flag
from hemogate.pipelines.jaundice.assessment import SkinResult
from hemogate.pipelines.jaundice.messages import Skin
from hemogate.pipelines.jaundice.settings import JaundiceSettings
from hemogate.pipelines.jaundice.treatment_line import PRETERM_WEEKS, lowest_line, weeks_of

AdviceName = Literal["serum_test", "retake", "clinical_judgement"]
FIRST_DAY_HOURS = 24
LOW_WEIGHT_G = 2500
_NOT_CLEARED = (
    "Skin colour cannot rule out jaundice. Examine the infant, and measure serum bilirubin if in doubt"
)
_UNCHECKED = (
    "The numbers may be too low: this camera is new and has no grey card, or its card showed a coloured light"
)
_NO_PHOTOGRAPH = "no_photograph"
_WITHOUT_ESTIMATE = {
    "unfamiliar": "This reading is unlike any that the model learned from, as deep jaundice would be",
    "uncalibrated": "The skin cannot be assessed: {}",
    "incomplete": "The skin cannot be assessed: {}",
    "camera_shift": "The skin cannot be assessed: {}",
}


class Advice(NamedTuple):
    """Every flag asks for a review, which puts the infant on the worklist."""

    advice: AdviceName
    message: str
    flags: list[Flag]


def advise(message: Skin, found: SkinResult, settings: JaundiceSettings, unchecked: bool = False) -> Advice:
    """The advice for one reading. `unchecked` means that the camera's colours have not been verified."""
    reasons = dict((*_from_the_infant(message), *_from_the_skin(message, found, settings)))
    if unchecked and found.quality == "ok":
        reasons["camera_unchecked"] = _UNCHECKED
    flags = [Flag(f"serum_test.{code}", text, "review") for code, text in reasons.items()]
    if reasons.keys() == {_NO_PHOTOGRAPH}:
        return Advice("retake", "Take the photograph again, or measure serum bilirubin", flags)
    if flags:
        return Advice("serum_test", "Measure serum bilirubin", flags)
    return Advice("clinical_judgement", _NOT_CLEARED, flags)


def _from_the_infant(message: Skin) -> Iterator[tuple[str, str]]:
    """The reasons for a serum test that apply whatever the photograph shows."""
    if (age := message.youngest_hours) is None:
        yield "age_unknown", "Without the age there is no treatment line, and this may be the first day"
    elif age < FIRST_DAY_HOURS:
        yield "first_day", "Jaundice in the first 24 hours always needs a serum bilirubin"
    if (weeks := message.gestation_weeks) is not None and weeks < PRETERM_WEEKS:
        yield "preterm", f"Below {PRETERM_WEEKS} weeks of gestation, jaundice needs a serum bilirubin"
    elif weeks is None and message.weight_g is not None and message.weight_g < LOW_WEIGHT_G:
        yield "preterm", f"At this weight, the gestation may be below {PRETERM_WEEKS} weeks. It was not given"
    if message.phototherapy:
        yield "phototherapy", "During and after phototherapy, only a serum bilirubin shows the level"


def _from_the_skin(message: Skin, found: SkinResult, settings: JaundiceSettings) -> Iterator[tuple[str, str]]:
    if found.quality in _WITHOUT_ESTIMATE:
        yield found.quality, _WITHOUT_ESTIMATE[found.quality].format(found.reason)
    elif found.quality not in ("ok", "phototherapy"):
        yield _NO_PHOTOGRAPH, f"No photograph could be used: {found.reason}"
    if found.probability is not None and found.probability >= settings.advise_probability:
        event = f"bilirubin above {found.threshold_mg_dl} mg/dL" if found.threshold_mg_dl else "jaundice"
        yield "probability", f"The probability of {event} is {found.probability:.1%}"
    if found.interval is None:
        return
    if found.bilirubin_mg_dl is None and found.may_be_high:
        yield (
            "may_be_high",
            f"Skin of this colour is also seen with bilirubin up to {found.interval[1]} mg/dL",
        )
    age, line = message.youngest_hours, lowest_line(message, settings.treatment_line)
    if age is not None and found.interval[1] >= line:
        assumed = "" if message.gestation_weeks else " (the gestation was not given)"
        whose = f"{age:.0f} hours for {weeks_of(message)} weeks{assumed}"
        yield "treatment_line", f"Bilirubin may reach {line:.1f} mg/dL, the treatment line at {whose}"
