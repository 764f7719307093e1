"""What is remembered of a patient: the latest results, and what has been reviewed.

Everything is ordered by sample time, so a late arrival is compared with what came before it. A rerun is never
compared with its own specimen. Both lists are bounded, and a forgotten review only causes another one.
"""

from bisect import insort
from collections.abc import Iterator, Mapping
from operator import attrgetter

from msgspec import Struct, field

from hemogate.pipelines.state import Table

TRACKED = ("wbc", "rbc", "hgb", "hct", "mcv", "mch", "mchc", "rdw", "plt", "mpv")

_MOST_VISITS = 12
_MOST_REVIEWS = 16
# Short sample numbers recur on other days, so an equal number is the same specimen only for this long.
RERUN_SECONDS = 20 * 3600

_by_time = attrgetter("at")


class _OfSample(Struct, array_like=True, gc=False):
    at: float
    sample_id: str

    def is_specimen(self, sample_id: str, at: float) -> bool:
        return self.sample_id == sample_id and abs(self.at - at) < RERUN_SECONDS


class Visit(_OfSample):
    """A result's values, in the order of `TRACKED`."""

    values: list[float | None]

    def named(self) -> dict[str, float | None]:
        return dict(zip(TRACKED, self.values, strict=True))


class Review(_OfSample):
    """The reasons for which a sample went to review, and what its smear showed if that is known."""

    reasons: list[str]
    abnormal: bool | None = None


class History(Struct, array_like=True, gc=False):
    visits: list[Visit] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)
    # The time of the latest visit that was dropped for room.
    forgotten_at: float | None = None

    def visits_before(self, sample_id: str, at: float, seconds: float) -> list[Visit]:
        """The latest first."""
        return [
            visit
            for visit in reversed(self.visits)
            if at - seconds <= visit.at <= at and not visit.is_specimen(sample_id, at)
        ]

    def reviews_before(self, sample_id: str, at: float, seconds: float) -> Iterator[Review]:
        """The latest first."""
        for review in reversed(self.reviews):
            if at - seconds <= review.at <= at and not review.is_specimen(sample_id, at):
                yield review

    def add(self, sample_id: str, at: float, values: Mapping[str, float], reasons: list[str]) -> None:
        """Remember a result. A rerun takes the place of its specimen's earlier run."""
        visit = Visit(at, sample_id, list(map(values.get, TRACKED)))
        for index, other in enumerate(self.visits):
            if other.sample_id == sample_id and other.is_specimen(sample_id, at):
                older, visit = sorted((self.visits.pop(index), visit), key=_by_time)
                # A rerun of one analyte leaves the others standing.
                visit.values = [
                    old if new is None else new for old, new in zip(older.values, visit.values, strict=True)
                ]
                break
        insort(self.visits, visit, key=_by_time)
        if len(self.visits) > _MOST_VISITS:
            self.forgotten_at = max(self.visits.pop(0).at, self.forgotten_at or 0)
        if reasons:
            insort(self.reviews, Review(at, sample_id, reasons), key=_by_time)
            del self.reviews[:-_MOST_REVIEWS]

    def record_smear(self, sample_id: str, at: float, abnormal: bool) -> None:
        for review in self.reviews:
            if review.is_specimen(sample_id, at):
                review.abnormal = abnormal


# By patient id.
HISTORY = Table("cbc.history", History)
