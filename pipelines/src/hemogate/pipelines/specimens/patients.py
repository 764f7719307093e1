"""Who a patient id stands for: its authority, its birth date and sex, and what the LIS has said of it."""

from datetime import date, datetime, tzinfo

from msgspec import Struct, structs

from hemogate.pipelines.ages import age_on
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens.identity import DAY, YEAR, contradiction
from hemogate.pipelines.specimens.record import Order, Person, Specimen
from hemogate.pipelines.state import State, Table

OTHER_PERSON = "identity.other_person"


class Patient(Struct, array_like=True, gc=False):
    authority: str | None
    birth_date: date | None
    sex: str | None
    age_years: float | None
    # When the patient was of that age, and when the row was last written.
    at: float
    written_at: float
    # Another authority has issued the same id.
    shared: bool = False


# The first patient to come with an id has the id as key. Others with that id have `key_of` theirs.
PATIENTS = Table("patients", Patient)


class Stay(Struct, array_like=True, gc=False):
    """What the LIS last said of a patient. `sent_at` is by its clock."""

    birth_date: date | None
    sex: str | None
    ward: str | None
    sent_at: float


class Merge(Struct, array_like=True, gc=False):
    former_id: str
    patient_id: str
    patient_authority: str | None


STAYS = Table("patients.stays", Stay)
# By the retired key. A row's subject is the survivor's.
MERGES = Table("patients.merges", Merge)
# One row, from the LIS's first message on. Without it, no count looks for an order.
FROM_LIS = Table("orders.taken", bool)
_MOST_MERGES = 20


def key_of(patient_id: str, authority: str | None) -> str:
    return f"{patient_id}\x1f{authority or ''}"


def id_in_key(key: str) -> str:
    return key.partition("\x1f")[0]


def key_for(state: State, patient_id: str, authority: str | None) -> str:
    """An id with no authority means the only patient known by it. If several have it, it gets a key of its own."""
    if authority and state.get(PATIENTS, own := key_of(patient_id, authority)):
        return own
    first = state.get(PATIENTS, patient_id)
    if first is None or (first.authority in (None, authority) if authority else not first.shared):
        return patient_id
    return key_of(patient_id, authority)


def find_key(state: State, patient_id: str, authority: str | None) -> str:
    """As `key_for`, and notes that the id has a second holder."""
    key = key_for(state, patient_id, authority)
    if key != patient_id and (first := state.get(PATIENTS, patient_id)) and not first.shared:
        _keep(state, patient_id, structs.replace(first, shared=True))
    return key


def recognise(state: State, tube: Specimen, *, confirmed: bool = False) -> str | Flag:
    """The key of the tube's patient, or a hold if the id is known as someone else's.

    With `confirmed`, a person has checked it, and the tube's particulars replace the known ones.
    """
    assert tube.patient_id is not None
    key = find_key(state, tube.patient_id, tube.patient_authority)
    sent = Patient(
        tube.patient_authority, tube.birth_date, tube.sex, tube.age_years, tube.at, tube.touched_at
    )
    if (known := state.get(PATIENTS, key)) is not None:
        if confirmed:
            known = structs.replace(sent, authority=known.authority, shared=known.shared, written_at=0)
        elif differs := contradiction(known, sent):
            return Flag(OTHER_PERSON, f"This patient id came before with another {differs}", "hold")
        aged = known if known.age_years is not None else sent
        merged = Patient(
            known.authority or sent.authority, known.birth_date or sent.birth_date, known.sex or sent.sex,
            aged.age_years, aged.at, known.written_at, known.shared,
        )  # fmt: skip
        # Retention counts from the last write, so a daily one is enough.
        if merged == known and 0 <= sent.written_at - known.written_at < DAY and not confirmed:
            return key
        sent = structs.replace(merged, written_at=sent.written_at)
    _keep(state, key, sent)
    return key


def with_known_particulars(state: State, tube: Specimen) -> Specimen:
    """The tube with its patient's birth date, sex and age as they are on record, or with none."""
    known = state.get(PATIENTS, tube.patient_key) if tube.patient_key else None
    if known is None:
        return structs.replace(tube, birth_date=None, sex=None, age_years=None)
    age = None if known.age_years is None else max(0.0, known.age_years + (tube.at - known.at) / YEAR)
    return structs.replace(tube, birth_date=known.birth_date, sex=known.sex, age_years=age)


def note_lis(state: State) -> None:
    if not state.get(FROM_LIS, ""):
        state.put(FROM_LIS, "", True)


def person_of(order: Order, at: float, zone: tzinfo | None) -> Person:
    age = age_on(datetime.fromtimestamp(at, zone), order.birth_date) if order.birth_date else None
    return Person(
        order.patient_id, order.patient_authority, None, order.birth_date, order.sex, age, order.ward
    )


def current_ids(state: State, patient_id: str, authority: str | None) -> tuple[str, str | None]:
    """A label that was printed before a merge still has the retired id."""
    for _ in range(_MOST_MERGES):
        if (merged := state.get(MERGES, key_for(state, patient_id, authority))) is None:
            break
        patient_id, authority = merged.patient_id, merged.patient_authority
    return patient_id, authority


def under_current_ids(state: State, order: Order) -> Order:
    if order.patient_id is None:
        return order
    ids = current_ids(state, order.patient_id, order.patient_authority)
    if ids == (order.patient_id, order.patient_authority):
        return order
    return structs.replace(order, patient_id=ids[0], patient_authority=ids[1], patient_id_form=None)


def register(state: State, patient: Specimen, sent: Stay, corrects: bool, discharged: bool) -> bool:
    """Take what the LIS says of the patient of a tube. Returns False for a message that a later one has replaced."""
    assert patient.patient_id is not None
    patient.patient_key = key = find_key(state, patient.patient_id, patient.patient_authority)
    known = state.get(STAYS, key) or sent
    if sent.sent_at < known.sent_at:
        return False
    if corrects:
        given = {name: value for name, value in structs.asdict(patient.person).items() if value is not None}
        recognise(state, structs.replace(with_known_particulars(state, patient), **given), confirmed=True)
    elif isinstance(doubt := recognise(state, patient), Flag):
        raise UnusableInput(f"{doubt.message.lower()}, which only an A08 or an A31 may change")
    ward = None if discharged else sent.ward or known.ward
    stay = Stay(sent.birth_date or known.birth_date, sent.sex or known.sex, ward, sent.sent_at)
    state.put(STAYS, key, stay, subject=key, touched_at=patient.touched_at)
    return True


def merge(state: State, survivor: Specimen, former_id: str, former_authority: str | None) -> tuple[str, str]:
    """Retire an id in favour of the tube's patient. Returns the retired key and the survivor's."""
    assert survivor.patient_id is not None
    retired = find_key(state, former_id, former_authority)
    named = key_for(state, survivor.patient_id, survivor.patient_authority)
    ids = current_ids(state, survivor.patient_id, survivor.patient_authority)
    if named != retired == key_for(state, *ids):
        # The LIS reverses its earlier merge.
        state.put(MERGES, named, None)
    else:
        survivor.patient_id, survivor.patient_authority = ids
    key = find_key(state, survivor.patient_id, survivor.patient_authority)
    if key == key_for(state, *current_ids(state, former_id, former_authority)):
        return retired, key
    if state.get(MERGES, retired):
        raise UnusableInput("the id in MRG-1 was already merged into another patient")
    now = survivor.touched_at
    former = state.get(PATIENTS, retired) or Patient(former_authority, None, None, None, now, now)
    sent = Patient(None, survivor.birth_date, survivor.sex, survivor.age_years, survivor.at, now)
    known = state.get(PATIENTS, key) or sent
    if differs := contradiction(former, sent) or contradiction(former, known) or contradiction(known, sent):
        raise UnusableInput(f"the two patients differ in {differs}; correct that by an A08, and merge again")
    _keep(
        state,
        retired,
        structs.replace(former, authority=former.authority or former_authority, written_at=now),
    )
    for particulars in (former, sent):
        given = {name: getattr(particulars, name) for name in ("birth_date", "sex", "age_years", "at")}
        recognise(state, structs.replace(survivor, **given))
    if (key := find_key(state, survivor.patient_id, survivor.patient_authority)) != retired:
        merged = Merge(former_id, survivor.patient_id, survivor.patient_authority)
        state.put(MERGES, retired, merged, subject=key, touched_at=now)
        if stays := [stay for each in (key, retired) if (stay := state.get(STAYS, each))]:
            latest = max(stays, key=lambda stay: stay.sent_at)
            stay = structs.replace(stays[0], ward=latest.ward, sent_at=latest.sent_at)
            state.put(STAYS, key, stay, subject=key, touched_at=now)
    return retired, key


def _keep(state: State, key: str, patient: Patient) -> None:
    state.put(PATIENTS, key, patient, subject=key, touched_at=patient.written_at)
