"""The `skin` and `bilirubin-reference` payloads."""

from datetime import datetime
from typing import Annotated, Self

from msgspec import Meta, Struct, structs
from pybase64 import b64decode

from hemogate.pipelines.analytes import unit_factor
from hemogate.pipelines.jaundice.columns import FACTS, column_of
from hemogate.pipelines.jaundice.faults import Fault
from hemogate.pipelines.jaundice.grey import GREY, balanced, grey_fault, grey_of
from hemogate.pipelines.messages import (
    Identifier,
    Input,
    Message,
    OptionalIdentifier,
    Sample,
    is_a_time,
    read_patient_id,
)
from hemogate.pipelines.specimens.record import Event

MAX_PHOTOGRAPHS = 8
# A larger number is surely in µmol/L.
MAX_BILIRUBIN_MG_DL = 50

Text = Annotated[str, Meta(max_length=200)]
Features = Annotated[dict[Text, Annotated[float, Meta(ge=-1e6, le=1e6)] | None], Meta(max_length=200)]
Share = Annotated[float, Meta(ge=0, le=1)]
_Several = Meta(max_length=MAX_PHOTOGRAPHS)
_FOR_ASSESSING = (*FACTS, "age_days", "phototherapy", "grey", "grey_box")


class Problem(Struct):
    """Why one photograph gave no features."""

    fault: Fault
    reason: Text


class Skin(Sample, kw_only=True):
    """One reading of one infant: up to eight photographs in base64, or the colour features of each."""

    kind = "skin"
    bulky = True
    max_bytes = 24 * 1024 * 1024
    dispensable = (*Sample.dispensable, *_FOR_ASSESSING)

    image: str | None = None
    images: Annotated[list[str], _Several] | None = None
    features: Features | Annotated[list[Features], _Several] | None = None
    problems: Annotated[list[Problem], _Several] | None = None
    # A grey card's red, green and blue; or where it lies in each image: left, top, right and bottom.
    grey: tuple[float, float, float] | None = None
    grey_box: tuple[Share, Share, Share, Share] | None = None
    age_hours: Annotated[float, Meta(ge=0, le=24 * 365)] | None = None
    age_days: Annotated[float, Meta(ge=0, le=365)] | None = None
    gestation_weeks: Annotated[float, Meta(ge=20, le=46)] | None = None
    weight_g: Annotated[float, Meta(ge=200, le=15_000)] | None = None
    phototherapy: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        given = sum(map(bool, (self.image is not None, self.images, self.features)))
        if given > 1 or not (given or self.problems):
            raise ValueError("give one of `image`, `images` and `features`")
        if (box := self.grey_box) and (self.features or box[0] >= box[2] or box[1] >= box[3]):
            self.grey_box, self.unread_fields = None, [*(self.unread_fields or ()), "grey_box"][-20:]

    @property
    def unread(self) -> list[str]:
        """The fields that could not be read, and that the assessment would have used."""
        return [name for name in self.unread_fields or () if name in _FOR_ASSESSING]

    @property
    def may_be_unlike_serum(self) -> bool:
        """Whether phototherapy or an unreadable grey reference may have distorted the colour.

        Such a reading is used neither for training nor to check its camera.
        """
        return self.phototherapy or not {"phototherapy", "grey", "grey_box"}.isdisjoint(self.unread)

    @property
    def youngest_hours(self) -> float | None:
        """The least age that the infant may have. Where days are counted from one, day 1 begins at birth."""
        if self.age_days is None or (
            self.age_hours is not None and self.age_hours < 24 * (self.age_days + 1)
        ):
            return self.age_hours
        return 24 * (max(self.age_days - 1, 0) if self.age_days % 1 == 0 else self.age_days)

    def condense(self) -> Self:
        images = [self.image] if self.image is not None else self.images
        if not images:
            return self
        from hemogate.pipelines.jaundice.photograph import UnusablePhotograph, measure

        features: list[Features] = []
        problems = []
        for image in images:
            try:
                # A browser sends a data URL, whose base64 follows a comma.
                data = b64decode(image[image.find(",", 0, 100) + 1 :])
                features.append(dict(measure(data, self.grey_box)))
            except UnusablePhotograph as error:
                problems.append(Problem(error.fault, str(error)))
            except ValueError:
                problems.append(Problem("corrupt", "the image is not valid base64"))
        return structs.replace(
            self, image=None, images=None, grey_box=None, features=features, problems=problems or None
        )

    def photographs(self) -> list[dict[str, float]]:
        """Each usable photograph's features that have a value, under their usual names, in neutral light."""
        return list(filter(None, map(balanced, self._as_sent())))

    def greys(self) -> list[list[float]]:
        return list(filter(None, map(grey_of, self._as_sent())))

    def all_problems(self) -> list[Problem]:
        faults = filter(None, map(grey_fault, self._as_sent()))
        return [*(self.problems or ()), *(Problem("unusable_grey", reason) for reason in faults)]

    def _as_sent(self) -> list[dict[str, float]]:
        sent = [self.features] if isinstance(self.features, dict) else self.features or []
        named = (
            {column_of(key).name: value for key, value in each.items() if value is not None} for each in sent
        )
        grey = dict(zip(GREY, self.grey, strict=True)) if self.grey else {}
        return [grey | features for features in named if features]

    def facts(self) -> dict[str, float]:
        days = {} if self.age_days is None else {"age_hours": 24 * self.age_days}
        return days | {name: value for name in FACTS if (value := getattr(self, name)) is not None}


class BilirubinReference(Message, kw_only=True):
    """A serum value or, failing that, a clinician's verdict, for the `skin` message with this sample id."""

    kind = "bilirubin-reference"
    role = "label"

    sample_id: Identifier
    patient_id: OptionalIdentifier = None
    drawn_at: datetime | None = None
    bilirubin: Annotated[float, Meta(ge=0)] | None = None
    unit: Text = "mg/dL"
    jaundiced: bool | None = None

    def __post_init__(self) -> None:
        if self.bilirubin is None and self.jaundiced is None:
            raise ValueError("give `bilirubin` or `jaundiced`")
        if unit_factor("tbil", self.unit) is None:
            raise ValueError("`unit` must be mg/dL or umol/L")
        if (self.mg_dl or 0) > MAX_BILIRUBIN_MG_DL:
            raise ValueError(
                f"`bilirubin` is above {MAX_BILIRUBIN_MG_DL} mg/dL; for µmol/L, say so in `unit`"
            )

    def event(self, item: Input[Message]) -> Event:
        return Event(
            item.id, "bilirubin", item.device, item.received_at,
            read_at=item.at if self.drawn_at and is_a_time(self.drawn_at) else None,
            abnormal=self.jaundiced, bilirubin_mg_dl=self.mg_dl,
        )  # fmt: skip

    @property
    def mg_dl(self) -> float | None:
        return None if self.bilirubin is None else self.bilirubin * (unit_factor("tbil", self.unit) or 0)

    @property
    def ref(self) -> str:
        return self.sample_id

    @property
    def time(self) -> datetime | None:
        return self.drawn_at

    @property
    def subject(self) -> str | None:
        return read_patient_id(self.patient_id)
