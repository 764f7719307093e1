"""What a person can decide about a tube. Each names the revision that its author saw."""

from typing import Annotated

from msgspec import Meta, field

from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.messages import Action, Identifier, OptionalIdentifier, read_patient_id
from hemogate.pipelines.specimens.differential import FEATURES, GRADES, percentages
from hemogate.pipelines.specimens.panels import TESTS
from hemogate.pipelines.specimens.record import AUTO, Slide

MAX_NOTE_LENGTH = 500
MAX_INTERPRETATION_LENGTH = 2000
MAX_COMMENTS = 12

Note = Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)]
_Name = Annotated[str, Meta(max_length=200)]


def _require(text: str, what: str) -> None:
    if not text.strip():
        raise ValueError(what)


class SpecimenAction(Action, kw_only=True):
    specimen_id: Identifier
    revision: Annotated[int, Meta(ge=0, lt=2**31)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.author.strip().lower() == AUTO:
            raise ValueError(f"`author` must name a person, and {AUTO!r} stands for automatic release")

    @property
    def ref(self) -> str:
        return self.specimen_id


class Acknowledge(SpecimenAction, kw_only=True):
    """The call about a critical value: who was told, and whether they read it back."""

    kind = "acknowledge"

    told: Note
    read_back: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.told, "say who was `told`")


class AmendCall(Acknowledge, kw_only=True):
    """Mend who was told, or whether they read it back. `entry` is the id of the call's event."""

    kind = "amend-call"

    entry: Identifier
    reason: Note = ""


class Resolve(SpecimenAction, kw_only=True):
    """A hold, or a review that needs no smear, has been dealt with. A blood count must still be verified."""

    kind = "resolve"

    note: Note

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.note, "say what was done about this result")


class _WithSlide(SpecimenAction, kw_only=True):
    """The fields of a `Slide`. `differential` says how many of `cells` white cells were of each class."""

    differential: Annotated[dict[_Name, Annotated[float, Meta(ge=0)]], Meta(max_length=30)] = field(
        default_factory=dict
    )
    cells: Annotated[int, Meta(ge=10, le=1000)] = 100
    nrbc: Annotated[int, Meta(ge=0, le=50_000)] | None = None
    wbc_already_corrected: bool | None = None
    grades: Annotated[dict[_Name, int], Meta(max_length=50)] = field(default_factory=dict)
    platelet_estimate: Annotated[float, Meta(ge=0, le=ANALYTES["plt"].highest)] | None = None
    comments: Annotated[list[Note], Meta(max_length=MAX_COMMENTS)] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, grade in self.grades.items():
            if name not in FEATURES:
                raise ValueError(f"{name!r} cannot be graded; these can: {', '.join(FEATURES)}")
            if grade not in GRADES:
                raise ValueError(f"the grade of {name} must be 1, 2 or 3")
        if self.nrbc is not None and not self.differential:
            raise ValueError("`nrbc` are counted beside white cells; give the `differential` too")
        if self.nrbc and 100 * self.nrbc / self.cells > ANALYTES["nrbc_pct"].highest:
            raise ValueError(f"{self.nrbc} NRBC beside {self.cells} white cells are not possible")

    def slide(self) -> Slide | None:
        slide = Slide(
            grades={name: self.grades[name] for name in FEATURES if name in self.grades},
            platelet_estimate=self.platelet_estimate,
            comments=list(dict.fromkeys(text.strip() for text in self.comments if text.strip())),
        )
        if self.differential:
            slide.counted = {
                cell: self.differential[cell] for cell in percentages(self.differential, self.cells)
            }
            slide.cells, slide.nrbc = self.cells, self.nrbc
        slide.wbc_already_corrected = self.wbc_already_corrected
        return None if slide == Slide() else slide


class Differential(_WithSlide, kw_only=True):
    """What was counted and graded on the smear. It replaces an earlier one, and verifies nothing."""

    kind = "differential"


class Refer(SpecimenAction, kw_only=True):
    """Ask a pathologist to look at the smear."""

    kind = "refer"

    reason: Note

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.reason, "give the pathologist a `reason`")


class AnswerReferral(SpecimenAction, kw_only=True):
    """A pathologist's words for the report. They replace an earlier answer."""

    kind = "answer"

    interpretation: Annotated[str, Meta(max_length=MAX_INTERPRETATION_LENGTH)]

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.interpretation, "write the `interpretation`")


class Verify(_WithSlide, kw_only=True):
    """Sign the tube's report. In `values`, null withholds. `told` records a call in the same step."""

    kind = "verify"

    run: OptionalIdentifier = None
    values: Annotated[dict[_Name, float | None], Meta(max_length=100)] = field(default_factory=dict)
    reason: Note = ""
    # Refuse values that contradict each other. Otherwise they are reported, with a mark and a note.
    refuse_contradictions: bool = False
    morphology: Annotated[list[_Name], Meta(max_length=50)] = field(default_factory=list)
    comment: Note = ""
    told: Note = ""
    read_back: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.values.items():
            if (analyte := ANALYTES.get(name)) is None:
                raise ValueError(f"{name!r} is not an analyte")
            if value is not None and not analyte.lowest <= value <= analyte.highest:
                raise ValueError(f"{value:g} is not a possible {analyte.label} in {analyte.unit}")
        if self.values:
            _require(self.reason, "give a `reason` for changing or withholding a value")


class Correct(Verify, kw_only=True):
    """Change a report that has gone out as final."""

    kind = "correct"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.reason, "give a `reason` for the correction")


class Cancel(SpecimenAction, kw_only=True):
    kind = "cancel"

    reason: Note

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.reason, "give a `reason` for cancelling")


class Reopen(SpecimenAction, kw_only=True):
    """A final is in doubt, and must be verified again. Its report stands until then."""

    kind = "reopen"

    reason: Note

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.reason, "give a `reason`")


class Rerun(Reopen, kw_only=True):
    """Mark the tube to be run again. A final is reopened too."""

    kind = "rerun"


class Assign(SpecimenAction, kw_only=True):
    """Give the tube its ids. One that is left out is confirmed, and an empty `patient_id` means none.

    With `run`, only that run gets them. `merge` allows ids that another tube has.
    """

    kind = "assign"

    run: OptionalIdentifier = None
    merge: bool = False
    sample_id: Identifier | None = None
    patient_id: OptionalIdentifier = None
    patient_authority: OptionalIdentifier = None
    reason: Note = ""

    @property
    def subject(self) -> str | None:
        return read_patient_id(self.patient_id)


class Withdraw(SpecimenAction, kw_only=True):
    """Take back an entry, such as one made on the wrong tube. `entry` is its event's id."""

    kind = "withdraw"

    entry: Identifier
    reason: Note

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.reason, "give a `reason` for withdrawing")


class AddTests(SpecimenAction, kw_only=True):
    """Have an analyzer run these on the tube, when it next asks what to do with it."""

    kind = "add-tests"

    tests: Annotated[list[_Name], Meta(max_length=20)]
    reason: Note = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [test for test in self.tests if test not in TESTS]:
            raise ValueError(
                f"{unknown[0]!r} is not a test that can be added; choose from {', '.join(TESTS)}"
            )
        _require("".join(self.tests), "choose the `tests` to add")


ACTIONS = (
    Acknowledge,
    AmendCall,
    Resolve,
    Verify,
    Correct,
    Cancel,
    Reopen,
    Rerun,
    Assign,
    Withdraw,
    AddTests,
    Differential,
    Refer,
    AnswerReferral,
)
