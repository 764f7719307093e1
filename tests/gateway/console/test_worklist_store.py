"""The worklist table and the actions on it, through the engine."""

import json
from datetime import timedelta
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hemogate.gateway.console import items
from hemogate.gateway.store import registry, worklist
from hemogate.gateway.store.database import is_simulated
from hemogate.simulators.events import Event
from tests.support.console import CRITICAL, HELD, REVIEW, add_model
from tests.support.site import NORMAL, START, Site, cbc


def at(hours):
    return (START + timedelta(hours=hours)).isoformat()


def smear(hours=1, **fields):
    return {"sample_id": "S1", "reviewed_at": at(hours), "abnormal": True} | fields


def event(kind, payload):
    return Event(kind, "dev", json.dumps(payload).encode(), 0)


def act(site, kind, result=None, **fields):
    about = {"result_id": result["id"], "sample_id": result["sample_id"]} if result else {}
    return site.send(kind, about | {"author": "Ana", "decided_at": at(1)} | fields, from_operator=True)


def waiting(site):
    return [(item.queue, item.answer["sample_id"]) for item in items.waiting(site.db, None, 1)]


def test_criticals_come_first_then_holds_then_reviews_and_releases_never():
    site = Site()
    for sample, values in [("R1", REVIEW), ("N", NORMAL), ("H", HELD), ("C", CRITICAL), ("R2", REVIEW)]:
        site.send("cbc", cbc(values, sample_id=sample))
    site.send("cbc", cbc(CRITICAL, sample_id="QC", specimen="control"))
    assert waiting(site) == [("critical", "C"), ("hold", "H"), ("review", "R1"), ("review", "R2")]
    assert worklist.counts(site.db) == {"critical": 1, "hold": 1, "review": 2}


@pytest.mark.parametrize("order", list(permutations(range(2))))
@pytest.mark.parametrize("one_batch", [True, False])
def test_a_smear_settles_its_review_in_either_order(order, one_batch):
    site = Site()
    events = [[event("cbc", cbc(REVIEW)), event("smear", smear())][index] for index in order]
    for batch in [events] if one_batch else [[each] for each in events]:
        site.commit(batch)
    assert waiting(site) == []
    assert items.search(site.db, "S1")[0].settled.by == "dev"


def test_a_critical_waits_for_its_acknowledgement_whatever_else_happens():
    site = Site()
    result = site.send("cbc", cbc(CRITICAL))
    site.send("smear", smear())
    site.send("cbc", cbc(NORMAL, measured_at=at(2)))
    assert waiting(site) == [("critical", "S1")]
    answer = act(site, "acknowledge", result, note="told the ward")
    assert (answer["action"], answer["author"], answer["note"]) == ("acknowledge", "Ana", "told the ward")
    assert waiting(site) == []
    assert site.db.execute("SELECT author, action, target FROM audit").fetchall() == [
        ("Ana", "acknowledge", result["id"])
    ]


def test_an_acknowledged_critical_still_waits_for_its_smear_and_keeps_its_first_signature():
    site = Site()
    result = site.send("cbc", cbc(CRITICAL))
    act(site, "acknowledge", result)
    assert "not waiting" in act(site, "acknowledge", result, author="Ben")["reason"]
    assert waiting(site) == [("review", "S1")]
    assert items.search(site.db, "S1")[0].acknowledged.by == "Ana"


def test_a_hold_takes_a_note_and_not_a_smear():
    site = Site()
    result = site.send("cbc", cbc(HELD))
    site.send("smear", smear())
    assert "say what was done" in act(site, "resolve", result, note=" ")["reason"]
    assert waiting(site) == [("hold", "S1")]
    act(site, "resolve", result, note="redrawn")
    assert waiting(site) == []


@pytest.mark.parametrize(
    ("patients", "hours", "label", "left"),
    [
        ((None, None), (0, 24), {"hours": 25}, [0]),  # a counter that recurs the next day
        ((None, None), (0, 24), {"hours": 1}, [1]),
        ((None, None), (0, 1), {"hours": 2}, [0]),  # with no patient, nothing says that it is a rerun
        (("P1", "P1"), (0, 1), {"hours": 2}, []),
        (("P1", "P2"), (0, 1), {"hours": 2, "patient_id": "P1"}, [1]),
        (("P1", "P2"), (0, 1), {"hours": 50}, [0, 1]),
        (("P1", "P2"), (0, 1), {"hours": 50, "patient_id": "P2"}, [0]),
    ],
)
def test_a_smear_settles_only_the_counts_that_it_is_about(patients, hours, label, left):
    site = Site()
    results = [
        site.send("cbc", cbc(REVIEW, patient_id=patient, measured_at=at(hour), alarms=["platelet_clumps"]))
        for patient, hour in zip(patients, hours, strict=True)
    ]
    site.send("smear", smear(**label))
    assert [item.answer["id"] for item in items.waiting(site.db, None, 1)] == [results[i]["id"] for i in left]


def test_a_smear_that_names_its_result_ignores_a_later_namesake():
    site = Site()
    first = site.send("cbc", cbc(REVIEW))
    second = site.send("cbc", cbc(REVIEW, measured_at=at(24)))
    site.send("smear", smear(25, result_id=first["id"]))
    assert [item.answer["id"] for item in items.waiting(site.db, None, 1)] == [second["id"]]


def test_simulated_data_neither_opens_nor_settles_real_work():
    site = Site()
    site.send("cbc", cbc(REVIEW))
    site.send("cbc", cbc(CRITICAL, sample_id="SIM", simulated=True))
    site.send("smear", smear(simulated=True))
    assert waiting(site) == [("review", "S1")]
    assert items.search(site.db, "SIM") == []


def test_a_real_critical_in_a_simulated_store_is_listed():
    site = Site()
    site.send("cbc", cbc(simulated=True))
    result = site.send("cbc", cbc(CRITICAL, sample_id="REAL"))
    assert waiting(site) == [("critical", "REAL")]
    act(site, "acknowledge", result)
    assert waiting(site) == [("review", "REAL")]


def test_a_serum_value_settles_a_newborns_review_and_a_verdict_does_not():
    site = Site()
    site.send("skin", {"sample_id": "S1", "measured_at": at(0), "age_hours": 10, "features": {"b": 20}})
    site.send("bilirubin-reference", {"sample_id": "S1", "drawn_at": at(1), "jaundiced": True})
    assert waiting(site) == [("review", "S1")]
    site.send("bilirubin-reference", {"sample_id": "S1", "drawn_at": at(2), "bilirubin": 9.5})
    assert waiting(site) == []


def test_the_work_for_a_review_does_not_grow_with_its_namesakes():
    def steps(namesakes):
        site, counted = Site(), []
        site.commit([event("cbc", cbc(REVIEW, measured_at=at(-24 * day))) for day in range(namesakes)])
        site.db.set_progress_handler(lambda: counted.append(1), 1)
        site.send("cbc", cbc(REVIEW, measured_at=at(24)))
        return len(counted)

    assert steps(300) < 1.2 * steps(3)


def test_a_device_cannot_acknowledge():
    site = Site()
    result = site.send("cbc", cbc(CRITICAL))
    message = {"result_id": result["id"], "sample_id": "S1", "author": "Ana", "decided_at": at(1)}
    assert "unknown kind" in site.send("acknowledge", message)["reason"]
    assert waiting(site) == [("critical", "S1")]


def test_a_refused_action_leaves_the_others_of_its_batch_applied_once():
    site = Site()
    result = site.send("cbc", cbc(CRITICAL))
    message = {"result_id": result["id"], "sample_id": "S1", "decided_at": at(1)}
    batch = [event("acknowledge", message | {"author": name}) for name in ("Ana", "Ben", "Cy")]
    answers = site.commit(batch, from_operator=True)
    assert ["reason" in answer for answer in answers] == [False, True, True]
    assert site.db.execute("SELECT author FROM audit").fetchall() == [("Ana",)]


def test_a_promotion_serves_the_next_result_and_a_repeated_rollback_undoes_only_one():
    site = Site()
    for version in (add_model(site.db), add_model(site.db)):
        act(site, "promote", model="risk", version=version)
    assert is_simulated(site.db) is None
    assert site.send("cbc", cbc())["models"]["risk"] == 2
    act(site, "rollback", model="risk", version=2)
    assert "not the active one" in act(site, "rollback", model="risk", version=2, decided_at=at(2))["reason"]
    assert registry.active_version(site.db, "risk") == 1
    assert site.send("cbc", cbc(sample_id="S2"))["models"]["risk"] == 1


def test_removing_an_input_removes_its_item():
    site = Site()
    site.send("cbc", cbc(CRITICAL))
    site.db.execute("DELETE FROM inputs")
    assert worklist.counts(site.db)["critical"] == 0


_steps = st.tuples(
    st.sampled_from([CRITICAL, HELD, REVIEW, NORMAL, None]), st.sampled_from("AB"), st.booleans()
)


@settings(max_examples=30)
@given(st.lists(_steps, max_size=12))
def test_the_worklist_does_not_depend_on_batching(steps):
    together, cut, batch, events = Site(), Site(), [], []
    for index, (values, sample, ends_batch) in enumerate(steps):
        if values is None:
            batch.append(event("smear", smear(3 * index, sample_id=sample)))
        else:
            batch.append(event("cbc", cbc(values, sample_id=sample, measured_at=at(3 * index))))
        events.append(batch[-1])
        if ends_batch or index == len(steps) - 1:
            cut.commit(batch)
            batch = []
    together.commit(events)
    assert waiting(together) == waiting(cut)
    assert worklist.counts(cut.db)["critical"] == sum(values is CRITICAL for values, _, _ in steps)
