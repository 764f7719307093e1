"""What is kept of a tube. It changes by the steps of `lifecycle` and `assignment`.

Runs and specimens are stored without field names, so a new field goes last, with a default.
"""

from datetime import date, datetime
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from hemogate.pipelines.flags import Decision, Flag

Values = dict[str, float | None]
# A reference range's lower and upper limit, of which it may lack one. A value at a limit is within it.
Range = tuple[float | None, float | None]
Ranges = dict[str, Range]
# Tests that no rule judges: each one's value and unit, as they were sent.
Extras = dict[str, tuple[float | str | None, str]]

# `waiting` is the status of a label that came before its run.
Status = Literal["waiting", "ordered", "review", "hold", "final", "corrected", "cancelled"]
Queue = Literal["critical", "hold", "review", "verify", "overdue", "pathologist"]
ReportStatus = Literal["preliminary", "final", "corrected", "cancelled"]
EventKind = Literal[
    "smear", "bilirubin", "acknowledge", "resolve", "autoverify", "verify", "correct", "cancel", "assign",
    "withdraw", "close", "order", "patient", "add-tests", "reopen", "rerun", "refer", "answer", "amend-call",
]  # fmt: skip

# In order of urgency. No record holds the last two: see `panels.overdue_from` and `referral.open_referral`.
QUEUES: tuple[Queue, ...] = ("critical", "hold", "review", "verify", "overdue", "pathologist")
LABELS = ("smear", "bilirubin")
_LABEL_KINDS, _LABELS_AND_MOVES, _kind_of = (
    frozenset(LABELS),
    frozenset({*LABELS, "assign"}),
    attrgetter("kind"),
)
WITHDRAWABLE = (
    *LABELS,
    "acknowledge",
    "resolve",
    "verify",
    "correct",
    "cancel",
    "add-tests",
    "refer",
    "answer",
)
AUTO = "auto"
# The prefix that tells a report's extras from its analytes.
EXTRA = "extras."
# The one kind of specimen that is verified and reported to the LIS.
BLOOD_COUNT = "cbc"


class Assessment(Struct, array_like=True, gc=False):
    """What a pipeline makes of one run by itself. It decides nothing about the tube."""

    flags: list[Flag]
    # None is a value that failed, or that cannot be trusted.
    values: Values = {}
    # What a hold keeps out of a preliminary report.
    pending: list[str] = []
    # A rerun may take its place: its fault is technical, and it found nothing that a person must see.
    replaceable: bool = False
    extras: Extras | None = None
    ranges: Ranges = {}
    # L or H outside the range, and LL or HH past a critical limit.
    marks: dict[str, str] = {}
    # What rules ask to be done with the tube, and the numbers that they keep out of `values`.
    further_tests: list[str] = []
    withheld: Values = {}


class Person(Struct, omit_defaults=True, gc=False):
    """A tube's fields of the same names."""

    patient_id: str | None = None
    patient_authority: str | None = None
    patient_key: str | None = None
    birth_date: date | None = None
    sex: str | None = None
    age_years: float | None = None
    ward: str | None = None


_of_person = attrgetter(*Person.__struct_fields__)


class Panel(Struct, omit_defaults=True, gc=False):
    """One ordered service. Its numbers and its code are HL7's components, and go back as they came."""

    placer: list[str] = []
    filler: list[str] = []
    code: list[str] = []
    tests: list[str] = []
    # It asks for this one value of its test.
    analyte: str | None = None
    # Its code may be the site's own for a blood count, or another bench's. It has no tests, and gets no result.
    unknown: bool = False
    # By the LIS's clock.
    cancelled_at: float | None = None

    @property
    def number(self) -> str:
        return "".join(self.placer[:1])

    @property
    def key(self) -> tuple[str, str]:
        return self.number, next(filter(None, self.code), "")

    @property
    def label(self) -> str:
        return next(filter(None, self.code[1::-1]), "Blood count")


class Order(Struct, omit_defaults=True, gc=False):
    """All that the LIS has asked of one tube. Reports share it, so it is replaced and never changed."""

    panels: list[Panel]
    received_at: float
    patient_id: str | None = None
    patient_authority: str | None = None
    # The authority's three parts and the id's type, and the name from the family name on.
    patient_id_form: list[str] | None = None
    patient_name: list[str] | None = None
    birth_date: date | None = None
    sex: str | None = None
    ward: str | None = None
    urgent: bool | None = None
    collected_at: float | None = None
    # It came before the time at which its blood was to be drawn.
    in_advance: bool | None = None
    # When it was placed or last changed, by the LIS's clock.
    sent_at: float = 0.0


class Run(Struct, array_like=True, gc=False):
    """`id` is its input's. An undated run has the time of its arrival as `at`."""

    id: str
    device: str
    sample_id: str
    at: float
    received_at: float
    measured_at: datetime | None
    assessment: Assessment
    decision: Decision = "release"
    # It needs a person's decision, and a call. The tube's events say whether it has had them.
    needs_decision: bool = False
    needs_call: bool = False
    replaced: bool = False
    # The revision of the tube that it made.
    revision: int = 0
    # It was matched to this tube by a daily sample number alone.
    by_counter: bool = False
    # The patient that the run named. It is None for a tube's only run, whose patient is the tube's.
    person: Person | None = None
    # When values turned critical that were not so on arrival, by their flags' codes.
    critical_since: dict[str, float] | None = None

    @property
    def criticals(self) -> list[Flag]:
        return [flag for flag in self.assessment.flags if flag.critical]


class Slide(Struct, omit_defaults=True, gc=False):
    """What a person counted and graded at the microscope. `cells` is None where no cells were counted."""

    cells: int | None = None
    # How many of `cells` white cells were of each class, and the nucleated red cells seen meanwhile.
    counted: dict[str, float] = {}
    nrbc: int | None = None
    # Whether a person has said that the analyzer's WBC leaves them out, and of which analyzer.
    wbc_already_corrected: bool | None = None
    said_of: str | None = None
    grades: dict[str, int] = {}
    # In 10^9/L.
    platelet_estimate: float | None = None
    comments: list[str] = []


class SmearCriticals(Struct, omit_defaults=True, gc=False):
    """What a tube's smear gives that must be called, and the ranges of its counts. See `smear_calls`."""

    flags: list[Flag] = []
    ranges: Ranges = {}
    # When the latest wait for a call about them began.
    since: float | None = None


class Answer(Struct, gc=False):
    """A pathologist's answer to a referral."""

    by: str
    at: float
    interpretation: str


class Event(Struct, omit_defaults=True, gc=False):
    """One entry in a tube's trail. `id` is its input's, and `at` is by the gateway's clock."""

    id: str
    kind: EventKind
    author: str
    at: float
    # The runs that it covers, and the revision of the tube that it made.
    runs: list[str] = []
    revision: int = 0
    # The program that passed it on.
    via: str | None = None
    reason: str | None = None
    withdrawn: bool = False

    # A label: when it was read or drawn by the sender's clock, and the run and the patient that it names.
    read_at: float | None = None
    result_id: str | None = None
    patient_id: str | None = None
    abnormal: bool | None = None
    findings: list[str] = []
    bilirubin_mg_dl: float | None = None
    # A person entered it on the tube itself, in the console or through the API.
    on_record: bool = False

    # A call, and the critical values in it by their flags' codes.
    told: str | None = None
    read_back: bool | None = None
    called: Values = {}

    # A verification or a correction.
    run: str | None = None
    # The run of each test that is not the picked run's.
    sources: dict[str, str] = {}
    values: Values = {}
    morphology: list[str] = []
    comment: str | None = None

    # A manual differential, as a smear or with a signature.
    slide: Slide | None = None
    # A pathologist's answer.
    interpretation: str | None = None

    # The ids before an assignment, and after it.
    before: dict[str, str | None] = {}
    after: dict[str, str | None] = {}
    # The event that a withdrawal takes back.
    entry: str | None = None
    # The tests that a person added, or gave up waiting for.
    tests: list[str] = []


class Call(Struct, omit_defaults=True, gc=False):
    by: str
    at: float
    told: str
    read_back: bool | None = None


class Report(Struct, omit_defaults=True, gc=False):
    """One version of what a tube reports. It never changes, so it is sent with the same bytes each time."""

    # 20 characters, as HL7's MSH-10 holds.
    id: str
    specimen_id: str
    version: int
    status: ReportStatus
    made_at: float
    sample_id: str
    patient_id: str | None
    run: str
    device: str
    measured_at: datetime | None
    values: Values
    verified_by: str | None = None
    patient_authority: str | None = None
    # Values that are yet to come, that differ from the last signed report, and that a person entered.
    pending: list[str] = []
    changed: list[str] = []
    entered: list[str] = []
    # Tests that a rerun added, with no person's name on them.
    added: list[str] = []
    ranges: Ranges = {}
    # L or H outside the range, LL or HH for a critical value, and A for another that was flagged.
    marks: dict[str, str] = {}
    flags: list[str] = []
    reason: str | None = None
    # The manual differential, in percent.
    differential: dict[str, float] = {}
    morphology: list[str] = []
    comment: str | None = None
    calls: list[Call] = []
    extras: Extras | None = None
    # It takes back the last report's values, and gives none in their place.
    retracts: bool = False
    simulated: bool = False
    isolated: bool = False
    order: Order | None = None
    collected_at: float | None = None
    # Values that are unchanged since the last signed report, but whose mark differs.
    amended: list[str] = []
    slide: Slide | None = None
    # In 10^9/L, of the manual differential's classes that are not among the analytes.
    absolute_counts: Values = {}
    # The analyzer's WBC, where the report's is corrected for NRBC.
    uncorrected_wbc: float | None = None
    # LL or HH, for a critical platelet estimate.
    estimate_mark: str = ""
    # What a person entered, and other values contradict.
    contradictions: list[str] = []
    # A pathologist's answer is to come, and the latest one.
    referred: bool = False
    answer: Answer | None = None
    # The findings and comments of the last signed report that this one no longer has.
    retracted: list[str] = []
    # The values and findings that were called as critical, and that it does not bear out.
    called_and_gone: list[str] = []

    @property
    def signed(self) -> bool:
        return self.status in ("final", "corrected") and not self.retracts


class Specimen(Struct, array_like=True, gc=False):
    """`kind` is that of its runs' messages, and `at` the time of the first to arrive, or else of its order."""

    id: str
    kind: str
    sample_id: str
    at: float
    touched_at: float
    simulated: bool = False
    patient_id: str | None = None
    patient_authority: str | None = None
    # The key of the patient's record and history. None while it is in doubt who this is.
    patient_key: str | None = None
    birth_date: date | None = None
    sex: str | None = None
    age_years: float | None = None
    # Simulated in a real store, or real in a simulated one.
    isolated: bool = False
    training: bool = False
    status: Status = "waiting"
    queue: Queue | None = None
    revision: int = 0
    runs: list[Run] = []
    events: list[Event] = []
    # The identity hold, until a person assigns the id.
    identity: list[Flag] = []
    # Why it must be verified, though no run asks for that.
    reopened: str | None = None
    had_final: bool = False
    corrected: bool = False
    # When it last came onto the worklist.
    queued_at: float = 0.0
    # The latest report. The store keeps it with the other versions.
    report: Report | None = None
    # The critical values that a person entered in the last signed report. No run has them.
    entered_criticals: list[Flag] = []
    ward: str | None = None
    order: Order | None = None
    # When the tests that the LIS or a person asked for should have a result.
    due_at: float | None = None
    # As its analyzer gave it.
    collected_at: float | None = None
    on_smear: SmearCriticals | None = None

    @property
    def reported(self) -> bool:
        """Whether its kind is reported to the LIS. It does not say that a report has gone out."""
        return self.kind == BLOOD_COUNT

    @property
    def signed_report(self) -> Report | None:
        return self.report if self.report is not None and self.report.signed else None

    @property
    def smear_criticals(self) -> list[Flag]:
        return self.on_smear.flags if self.on_smear else []

    @property
    def person(self) -> Person:
        return Person(*_of_person(self))

    @person.setter
    def person(self, person: Person) -> None:
        for name in Person.__struct_fields__:
            setattr(self, name, getattr(person, name))

    @property
    def labelled(self) -> bool:
        return not _LABEL_KINDS.isdisjoint(map(_kind_of, self.events))

    @property
    def ever_labelled(self) -> bool:
        """It has a label, or may have lost one with a run that was assigned elsewhere."""
        return not _LABELS_AND_MOVES.isdisjoint(map(_kind_of, self.events))

    def standing(self, *kinds: str) -> list[Event]:
        """The events of these kinds that were not withdrawn, oldest first."""
        if not self.events:
            return []
        return [event for event in self.events if event.kind in kinds and not event.withdrawn]

    def smear(self) -> Event | None:
        """The smear that stands: the one read last."""
        smears = reversed(self.standing("smear"))
        return max(smears, key=lambda event: event.read_at or event.at, default=None)

    def differential(self) -> Event | None:
        """The latest smear with a manual differential. A later one with findings alone leaves it standing."""
        return next((event for event in reversed(self.standing("smear")) if event.slide), None)

    def is_replaced(self, event: Event) -> bool:
        """Whether a later smear or answer stands in its place."""
        stand = (self.smear(), self.differential(), *self.standing("answer")[-1:])
        return event.kind in ("smear", "answer") and all(event is not each for each in stand)

    def run(self, id: str) -> Run | None:
        return next((run for run in self.runs if run.id == id), None)
