"""What smear models and the random audit add to a count's answer."""

from collections.abc import Container, Iterable
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from hemogate.pipelines.cbc.messages import Cbc
from hemogate.pipelines.flags import Flag
from hemogate.pipelines.interface import Loaded, Models
from hemogate.pipelines.messages import Input
from hemogate.pipelines.smear.examples import PAIRS
from hemogate.pipelines.smear.labels import AUDIT_CODE, MODEL_CODE, MODEL_NAME, review_code, review_codes
from hemogate.pipelines.smear.model import SmearModel, Variables
from hemogate.pipelines.specimens.identity import DAY
from hemogate.pipelines.state import EXAMPLES, State, Table


class Tally(Struct, array_like=True):
    """A day's counts that could have become examples. They say how many samples each label stands for."""

    flagged: int = 0
    released: int = 0


# By the day of the sample, counted from 1970.
TALLIES = Table("smear.tallies", Tally)
TABLES = (PAIRS, TALLIES)


class Reviewer:
    """Applies the smear models to one batch. A model can waive only the flags in `learnable`."""

    def __init__(self, state: State, models: Models, learnable: Container[str], audit_rate: float) -> None:
        self._state, self._learnable, self._rate = state, learnable, audit_rate
        self._active, self._proposed = models.active.get(MODEL_NAME), models.proposed.get(MODEL_NAME)
        self._samples: dict[str, Variables] = {}
        self._tallies: dict[int, Tally] = {}
        self._labelled = False

    def score(self, samples: Iterable[tuple[str, Variables]]) -> None:
        """Ask the models about a whole batch, given by input id. With no model it is not even read."""
        if self._active or self._proposed:
            self._samples = dict(samples)
        self._by_active, self._by_proposed = self._opinions(self._active), self._opinions(self._proposed)

    def _opinions(self, loaded: Loaded | None) -> dict[str, float | None]:
        if loaded is None:
            return {}
        return dict(zip(self._samples, loaded.model.probabilities(list(self._samples.values())), strict=True))

    def advise(self, id: str, flags: list[Flag], answer: dict[str, Any], *, may_waive: bool) -> None:
        """Apply the models to a sample that is not held."""
        if not (self._active or self._proposed):
            return
        waivable, sample = self._learnable if may_waive else (), self._samples[id]
        codes = review_codes(flags) if flags else ()
        if self._proposed:
            probability = self._by_proposed[id]
            opinion = self._proposed.model.decide(probability, codes, sample, waivable)
            answer["shadow"] = {
                "version": self._proposed.version,
                "probability": probability and round(probability, 4),
                "decision": "review" if opinion.review else "release",
            }
        if self._active:
            model: SmearModel = self._active.model
            probability = self._by_active[id]
            answer["smear"] = {"probability": probability and round(probability, 4)}
            opinion = model.decide(probability, codes, sample, waivable)
            for flag in flags if opinion.waived else ():
                if review_code(flag) in opinion.waived:
                    flag.action, flag.waived = "note", True
            if opinion.asks:
                flags.append(_model_flag(probability or 0, model.threshold))

    def audit(self, item: Input[Cbc], flagged: bool) -> Flag | None:
        """Count a sample, and draw it for the audit if it was about to be released."""
        state, day = self._state, int(item.at // DAY)
        if (tally := self._tallies.get(day)) is None:
            tally = self._tallies[day] = state.get(TALLIES, str(day)) or Tally()
            state.put(TALLIES, str(day), tally)
        if flagged:
            tally.flagged += 1
            return None
        tally.released += 1
        # A site that records no smears would learn nothing from an audit.
        self._labelled = self._labelled or bool(self._rate and state.get(EXAMPLES, MODEL_NAME))
        if not self._labelled:
            return None
        # The draw follows from the specimen, so that a rerun cannot escape it.
        draw = blake2b(f"{day} {item.message.sample_id}".encode(), digest_size=4).digest()
        if int.from_bytes(draw) >= self._rate * 2**32:
            return None
        return Flag(
            AUDIT_CODE, "Drawn at random for a smear, to check released samples", "review", None, self._rate
        )


def _model_flag(probability: float, threshold: float) -> Flag:
    message = f"The chance of an abnormal smear is {probability:.1%}, and {threshold:.1%} calls for one"
    return Flag(MODEL_CODE, message, "review", None, round(probability, 4), round(threshold, 4))
