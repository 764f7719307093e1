"""Simulated sites whose labels go wrong, run through the engine and the refit, beside the truth."""

import json
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from hemogate.gateway.intake.models import learner_for
from hemogate.gateway.store import disputes, registry
from hemogate.pipelines.hct.grids import grid_of
from hemogate.pipelines.hct.messages import Spectrum
from hemogate.pipelines.hct.pairs import Frame
from hemogate.pipelines.jaundice.model import SkinReading
from hemogate.pipelines.payloads import parse
from hemogate.pipelines.regression.inputs import matrix_of
from hemogate.simulators import chemistry
from hemogate.simulators.events import Scenario, simulated
from hemogate.simulators.skin import skin_colour
from hemogate.simulators.spectrum import Session
from tests.support.site import START, Site

DRAWS = (300, 7200, 14_100)
SHAPES = ("step", "ramp", "proportional", "noise", "one_source", "half_the_sources", "resent")


class Fault(NamedTuple):
    """After `good` labels, `length` are wrong by `size` in the model's unit. The labels that follow are good.

    With "resent", the latest `length` of the good ones are sent again with that error, after the next refit.
    """

    shape: str = "step"
    size: float = 0
    good: int = 0
    length: int = 0

    def error(self, count, source, relative, random):
        """`relative` is the true value over a typical one."""
        if self.shape == "resent" or not self.good <= count < self.good + self.length:
            return 0
        share = {
            "step": 1,
            "ramp": (count + 1 - self.good) / self.length,
            "proportional": relative,
            "noise": random.normal(),
            "one_source": source == 0,
            "half_the_sources": source % 2 == 0,
        }
        return float(self.size * share[self.shape])


class World:
    """A site with `sources` lines, cameras or analyzers. `count` labels have been sent."""

    def __init__(self, seed=0, sources=10, site=None):
        self.seed, self.sources, self.count = seed, sources, 0
        self.site, self.scenario = site or Site(), Scenario(START, seed=seed)
        self.random = np.random.default_rng([seed, 99])
        self.learner = learner_for(self.site.engine.pipelines, self.model)
        self.now, self._errors, self.labels = 0, {}, []

    def send(self, count, fault=Fault()):  # noqa: B008
        events, last = [], self.count + count
        while self.count < last:
            events += self.next_events(fault)
        self.labels += [event for event in events if event.kind == self.label_kind]
        # Time does not run back after labels were sent again.
        events = [event._replace(offset_seconds=max(event.offset_seconds, self.now)) for event in events]
        self.now = events[-1].offset_seconds
        return self.site.commit(events)

    def resend(self, labels, size, **fields):
        """Send some of `labels` again, a second apart, each with this error."""
        events = []
        for event in labels:
            self.now += 1
            body = self.with_error(json.loads(event.payload), size) | fields
            events.append(event._replace(payload=json.dumps(body).encode(), offset_seconds=self.now))
        return self.site.commit(events)

    def refit(self):
        return self.site.refit(self.model, self.count, self.now)[0]

    def active(self):
        return registry.active_version(self.site.db, self.model)

    def dispute(self):
        return next((each for each in disputes.still_open(self.site.db) if each.model == self.model), None)

    def decide(self, decision):
        return self.site.decide(self.model, decision, self.now)

    def act(self, kind, **fields):
        """A supervisor's action on the model, a second later."""
        self.now += 1
        body = {"model": self.model, "author": "Noor", "decided_at": START.isoformat(), **fields}
        return self.site.send(kind, body, "console", self.now, from_operator=True)

    def errors(self, version):
        """Estimate less truth on fresh patients, with NaN for no number."""
        if version not in self._errors:
            model = self.learner.load(registry.artifact(self.site.db, self.model, version))
            self._errors[version] = self.true_errors(model)
        return self._errors[version]

    def true_rmse(self, *versions):
        """Of each version, on the patients for whom all of them give a number."""
        errors = np.array([self.errors(version) for version in versions])
        return np.sqrt(np.mean(errors[:, ~np.isnan(errors).any(axis=0)] ** 2, axis=1))


class HctWorld(World):
    """Three references a treatment. Only every `thinning`th channel is sent, which makes a fit quick."""

    model, every, typical = "hct", 21, 28
    label_kind = "hct-reference"

    def __init__(self, *arguments, thinning=16, **options):
        super().__init__(*arguments, **options)
        self.thinning, self._fresh = thinning, None

    def _session(self, number):
        session = Session(self.scenario, number % self.sources, number // self.sources)
        for event in session.events(frames_at=DRAWS):
            body = json.loads(event.payload)
            if event.kind == "spectrum":
                body["absorbance"] = body["absorbance"][:: self.thinning]
                body["step_nm"] *= self.thinning
            yield event, body, session.course

    def next_events(self, fault):
        number, events = self.count // len(DRAWS), []
        for event, body, _ in self._session(number):
            if event.kind == "hct-reference":
                value = body[self.model]
                value += fault.error(self.count, number % self.sources, value / self.typical, self.random)
                body[self.model] = round(float(np.clip(value, 10, 70 if self.model == "hct" else 100)), 1)
                self.count += 1
            # The treatments arrive one after another.
            arrival = max(event.offset_seconds, 0) % 15_000 + 15_000 * number
            events.append(event._replace(payload=json.dumps(body).encode(), offset_seconds=arrival))
        return events

    def with_error(self, body, size):
        highest = 70 if self.model == "hct" else 100
        return body | {self.model: round(float(np.clip(body[self.model] + size, 10, highest)), 1)}

    def true_errors(self, calibration):
        if self._fresh is None:
            self._fresh = []
            for number in range(10_000, 10_200):
                frames = [each for each in self._session(number) if each[0].kind == "spectrum"]
                for (_, body, course), second in zip(frames, DRAWS, strict=True):
                    frame = Frame(grid_of(parse(body, Spectrum)), np.array(body["absorbance"]))
                    self._fresh.append((frame, getattr(course, self.model)(np.array([second]))[0]))
        found = [self.learner.published(calibration, frame) for frame, _ in self._fresh]
        return np.array(found, float) - [truth for _, truth in self._fresh]


class SaturationWorld(HctWorld):
    model, typical = "so2", 90


class JaundiceWorld(World):
    model, every = "jaundice", 80
    label_kind = "bilirubin-reference"

    def with_error(self, body, size):
        return body | {"bilirubin": round(max(body["bilirubin"] + size, 0.5), 1)}

    def _infant(self, random):
        hours = round(random.uniform(12, 200))
        bilirubin = float(np.clip(12 * min(hours / 72, 1) * random.lognormal(0, 0.35), 0.5, 28))
        colour = (
            skin_colour(random.random(), bilirubin) * random.normal(1, 0.012, 3) * random.uniform(0.92, 1.05)
        )
        return dict(zip(("r_mean", "g_mean", "b_mean"), colour.tolist(), strict=True)), hours, bilirubin

    def next_events(self, fault):
        features, hours, bilirubin = self._infant(self.random)
        source, second = self.count % self.sources, 600 * self.count
        bilirubin *= self.random.normal(1, 0.03)
        bilirubin += fault.error(self.count, source, bilirubin / 11, self.random)
        names = {"sample_id": f"N{self.seed}-{self.count}", "patient_id": f"NP{self.seed}-{self.count}"}
        about, time = (f"nursery-{source + 1}", second), self.scenario.time(second)
        self.count += 1
        return [
            simulated("skin", *about, **names, measured_at=time, age_hours=hours, features=features),
            simulated(
                "bilirubin-reference", *about, **names, drawn_at=time, bilirubin=round(max(bilirubin, 0.5), 1)
            ),
        ]

    def true_errors(self, model):
        random = np.random.default_rng([self.seed, 7])
        infants = [self._infant(random) for _ in range(2000)]
        readings = [SkinReading([features], {"age_hours": hours}) for features, hours, _ in infants]
        return model.predict(readings).estimate - [bilirubin for *_, bilirubin in infants]


class ThyroidWorld(World):
    """Sizes and errors are of the logarithm of TSH."""

    model, every = "thyroid", 150
    label_kind = "chemistry"

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._panels = self._traffic(self.seed)

    def with_error(self, body, size):
        tsh = np.clip(body["values"]["tsh"] * np.exp(size), 0.01, 100)
        return body | {"values": body["values"] | {"tsh": float(f"{tsh:.3g}")}}

    def _traffic(self, seed):
        for event in chemistry.traffic(Scenario(START, seed=seed, devices=1, faults=False)):
            if isinstance((body := json.loads(event.payload))["values"]["tsh"], float):
                yield event, body

    def next_events(self, fault):
        (event, body), source = next(self._panels), self.count % self.sources
        tsh = body["values"]["tsh"]
        tsh *= np.exp(fault.error(self.count, source, np.log(tsh) / 1.3, self.random))
        body["values"]["tsh"] = float(f"{np.clip(tsh, 0.01, 100):.3g}")
        self.count += 1
        return [event._replace(device=f"chemistry-{source + 1}", payload=json.dumps(body).encode())]

    def true_errors(self, model):
        bodies = [body for _, body in islice(self._traffic(self.seed + 10_000), 3000)]
        known = [
            body["values"] | {"age_years": body["age_years"], "sex": body["sex"] == "M"} for body in bodies
        ]
        return model.predict_log(matrix_of(model.inputs, known)) - np.log([each["tsh"] for each in known])


@dataclass
class Course:
    """What became of a site with nobody there to decide."""

    # The true RMSE before and after each automatic change of version.
    changes: list = field(default_factory=list)
    outcomes: list = field(default_factory=list)
    # How many labels had been sent when the alarm came.
    alarm_at: int | None = None

    @property
    def worse(self):
        return [(before, after) for before, after in self.changes if after > before]


def follow(world, fault, total):
    """Refit after each lot of labels. An open dispute stops all refits, so the run ends there."""
    course, resends = Course(), fault.shape == "resent"
    while world.count < total and course.alarm_at is None:
        before = world.active()
        if resends and world.count >= max(fault.good, 1):
            world.resend(world.labels[-fault.length :], fault.size)
            resends = False
        else:
            world.send(world.every, fault)
        course.outcomes.append(outcome := world.refit())
        assert outcome != "failed"
        if outcome == "promoted" and before:
            course.changes.append(tuple(world.true_rmse(before, world.active())))
        elif outcome == "disputed":
            course.alarm_at = world.count
    return course
