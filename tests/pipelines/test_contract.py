"""What every pipeline promises, checked on its own simulator's traffic."""

import json
import shutil
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hemogate.simulators.catalogue import SIMULATORS
from tests.support.site import Site, history, traffic

COUNT = 150
JUNK = [None, True, -1, 0, 1e308, -1e308, "", "x", "9999-12-31T23:59:59Z", [], [1e308, 0], {}, {"a": None}]


class Trained:
    """A store that has learned from a simulator's history, and the traffic that follows it."""

    def __init__(self, kind, folder):
        self._folder = folder
        site = Site(folder / "trained", history_of=kind)
        self.refits = site.refit_due()
        for name, (outcome, _) in self.refits.items():
            if outcome == "proposed":
                site.promote(name, 1)
        site.db.close()
        self.kind = kind
        self.events = traffic(kind, COUNT, seed=1, devices=2, faults=True)
        whole = self.copy()
        self.results, self.state = whole.commit(self.events), whole.state()

    def copy(self):
        self.latest = self._folder / str(len(list(self._folder.iterdir())))
        return Site(shutil.copytree(self._folder / "trained", self.latest))


@pytest.fixture(scope="module", params=SIMULATORS)
def trained(request, tmp_path_factory):
    return Trained(request.param, tmp_path_factory.mktemp(request.param))


def test_the_simulated_history_is_enough_for_a_model(trained):
    outcomes = {outcome for outcome, _ in trained.refits.values()}
    assert "promoted" in outcomes and "failed" not in outcomes, trained.refits


def test_results_are_marked_simulated_and_have_distinct_ids(trained):
    answers = [result for result in trained.results if "reason" not in result or "models" in result]
    assert len(answers) > 0.8 * sum(event.kind == trained.kind for event in trained.events)
    assert all(result["simulated"] for result in answers)
    assert len({result["id"] for result in trained.results}) == len(trained.results)


@settings(max_examples=5)
@given(cuts=st.sets(st.integers(1, COUNT - 1), min_size=1) | st.just(set(range(1, COUNT))))
def test_batching_changes_neither_results_nor_state(trained, cuts):
    site = trained.copy()
    batches = [trained.events[start:end] for start, end in pairwise([0, *sorted(cuts), COUNT])]
    assert [result for batch in batches for result in site.commit(batch)] == trained.results
    assert site.state() == trained.state


def test_a_restart_and_redelivery_change_nothing(trained):
    site = trained.copy()
    results = site.commit(trained.events[:70])
    site.db.close()
    site = Site(trained.latest)
    results += site.commit(trained.events[40:] + trained.events)
    assert results == trained.results
    assert site.state() == trained.state


def test_no_field_can_make_a_pipeline_fail(trained):
    site = trained.copy()
    for event in {event.kind: event for event in history(trained.kind) + trained.events}.values():
        document = json.loads(event.payload)
        for field in document.keys() - {"simulated"}:
            for junk in JUNK:
                result = site.send(event.kind, document | {field: junk}, event.device) or {}
                assert not str(result.get("reason")).startswith("hemogate"), (event.kind, field, junk)
