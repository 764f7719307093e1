"""Each camera's readings against the calibration: a CUSUM for each way in which its colours can shift."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Struct, field

from hemogate.pipelines.jaundice.baseline import SHIFTS, colour_of
from hemogate.pipelines.jaundice.model import SkinModel, SkinReading
from hemogate.pipelines.measures import Measure, Meter, MetricValue
from hemogate.pipelines.specimens.record import Specimen
from hemogate.pipelines.state import State, Table

# A shift is declared when its sum reaches the limit, and ends when the sum is back at zero.
_LIMIT, _CEILING = 8, 14
# One infant adds at most this to a sum, so that two unusual infants cannot start or end a shift.
_MOST_PER_INFANT = 2.5
# A strong shift is seen within this many infants.
INFANTS_TO_CHECK = 10
# A grey card shows coloured light if its strongest channel exceeds its weakest by this factor. A reading
# without the card would then be wrong.
_CAST = 1.04
# A card is too yellow if its green exceeds its blue by this factor. White balance from a cream sheet would
# remove the jaundice from the picture.
_YELLOW_CAST = 1.08
# Readings without a grey card and with one have a row of sums each. A card does not correct the amount of light.
_SHAPE = (2, len(SHIFTS))
_OF_LIGHT = np.array([shift.endswith("light") for shift in SHIFTS])


class Sums(Struct):
    totals: list[list[float]] = field(default_factory=lambda: np.zeros(_SHAPE).tolist())
    declared: list[list[bool]] = field(default_factory=lambda: np.zeros(_SHAPE, bool).tolist())

    def shift(self, carded: bool) -> str | None:
        found = zip(self.totals[carded], self.declared[carded], SHIFTS, strict=True)
        return max(((total, shift) for total, declared, shift in found if declared), default=(0, None))[1]


class Camera(Struct):
    """One camera's state. It holds no infant's data."""

    # How many more infants it must read without a card, before such a reading can spare one the serum test.
    unchecked: int
    sums: Sums = field(default_factory=Sums)
    latest_carded: bool = False


class Infant(Struct):
    """The infant that a camera read last.

    All readings of one infant count as one, so each new reading is added to the sums from `before` that infant.
    """

    name: int
    specimen_id: str
    before: Sums
    carded: bool
    photographs: int = 0
    colour: list[float] = []


class CameraStatus(NamedTuple):
    """The colour shift of a reading's camera, if any, and whether its colours are still unverified."""

    shift: str | None = None
    unchecked: bool = False


# Both are by device.
CAMERAS = Table("jaundice.cameras", Camera)
LATEST_INFANTS = Table("jaundice.latest_infants", Infant)


def watch_camera(
    state: State,
    device: str,
    tube: Specimen,
    reading: SkinReading,
    greys: Sequence[Sequence[float]],
    model: SkinModel | None,
) -> CameraStatus:
    """Add a reading to its camera's sums. `greys` are the colours of its photographs' grey cards."""
    # The site's first camera is taken to be the one that was calibrated.
    camera = state.get(CAMERAS, device) or Camera(INFANTS_TO_CHECK if any(state.scan(CAMERAS)) else 0)
    carded, name = len(greys) >= len(reading.photographs), _infant_hash(tube)
    infant = state.get(LATEST_INFANTS, device)
    if infant is None or (infant.name, infant.carded) != (name, carded):
        camera.unchecked -= bool(camera.unchecked and infant and not infant.carded)
        infant = Infant(name, tube.id, camera.sums, carded)
    if any(max(grey) > _CAST * min(grey) for grey in greys):
        camera.unchecked = INFANTS_TO_CHECK
    if model and model.skilful and model.baselines and (colour := colour_of(reading.inputs())):
        _add_to_sums(camera, infant, colour, reading, model)
    camera.latest_carded, infant.specimen_id = carded, tube.id
    state.put(CAMERAS, device, camera)
    _keep(state, device, infant, tube)
    is_yellow = any(green > _YELLOW_CAST * blue for _, green, blue in greys)
    return CameraStatus(camera.sums.shift(carded), is_yellow or (camera.unchecked > 0 and not carded))


def follow_infant(state: State, tube: Specimen) -> None:
    """File the camera's latest infant under the tube's current patient, so that it is erased with that patient."""
    for device in {run.device for run in tube.runs}:
        if (infant := state.get(LATEST_INFANTS, device)) and infant.specimen_id == tube.id:
            infant.name = _infant_hash(tube)
            _keep(state, device, infant, tube)


def _infant_hash(tube: Specimen) -> int:
    return crc32((tube.patient_id or tube.sample_id).encode())


def _keep(state: State, device: str, infant: Infant, tube: Specimen) -> None:
    state.put(LATEST_INFANTS, device, infant, subject=tube.patient_key, touched_at=tube.touched_at)


def _add_to_sums(
    camera: Camera, infant: Infant, colour: list[float], reading: SkinReading, model: SkinModel
) -> None:
    weights = infant.photographs, len(reading.photographs)
    infant.colour = np.average([infant.colour or colour, colour], axis=0, weights=weights).tolist()
    infant.photographs = sum(weights)
    baseline = [each for each in model.baselines if each.photographs <= infant.photographs][-1]
    evidence = baseline.evidence(infant.colour, reading.facts.get("age_hours"))
    concerned = _OF_LIGHT | (np.array([[False], [True]]) == infant.carded)
    steps = concerned * evidence.clip(-_MOST_PER_INFANT, _MOST_PER_INFANT)
    totals = (infant.before.totals + steps).clip(0, _CEILING)
    # A further photograph of the same infant does not take back a shift that an earlier one showed.
    declared = np.array(infant.before.declared) | camera.sums.declared
    camera.sums = Sums(totals.tolist(), ((totals >= _LIMIT) | (declared & (totals > 0))).tolist())


class CameraMeter(Meter):
    measures = (Measure("camera_shift", "alarm", "1 while a camera's colours are shifted.", ("device",)),)
    device_kind = "skin"

    def read(self, state: State) -> Iterator[MetricValue]:
        for device, camera in state.scan(CAMERAS):
            yield self.measures[0], (device,), camera.sums.shift(camera.latest_carded) is not None
