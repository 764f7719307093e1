import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemogate.gateway.store import registry
from hemogate.pipelines.cbc.pipeline import CbcPipeline
from hemogate.pipelines.settings import PipelineSettings
from hemogate.simulators.events import Event
from tests.support.site import NORMAL, Site, cbc, history, traffic


def event(payload, kind="cbc"):
    return Event(kind, "dev", payload if isinstance(payload, bytes) else json.dumps(payload).encode())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (event(b"hello"), "not JSON"), (event(b"\xff\xfe"), "not JSON"), (event(b""), "not JSON"),
        (event([1]), "Expected `object`"), (event(cbc({"hgb": float("nan")})), "not JSON"),
        (event(cbc({"hgb": True})), "values"), (event(cbc(measured_at="2027-02-30T00:00:00Z")), "measured_at"),
        (event(cbc(measured_at=None)), "measured_at"), (event(b"[" * 100_000), "nested too deeply"),
        (event(cbc(note="x" * 300_000)), "the limit is 262,144"), (event(cbc(), "urine"), "unknown kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_bad_input_is_stored_and_answered_without_harming_its_batch(bad, cause):
    site = Site()
    before, rejected, after = site.commit([event(cbc()), bad, event(cbc(sample_id="S2"))])
    assert cause in rejected["reason"]
    assert (before["decision"], after["decision"]) == ("release", "release")
    assert site.db.execute("SELECT payload FROM inputs WHERE outcome = 'rejected'").fetchall() == [
        (bad.payload,)
    ]


@given(st.binary(max_size=60))
def test_any_bytes_get_one_answer(payload):
    assert len(Site().commit([event(payload)])) == 1


def test_identity_is_content_and_not_spelling():
    site = Site()
    first = site.send("cbc", cbc())
    assert site.send("cbc", json.dumps(cbc(), indent=2, sort_keys=True).encode()) is None
    others = [site.send("cbc", cbc(NORMAL | {"plt": 251})), site.send("cbc", cbc(), device="other")]
    assert len({first["id"], *(result["id"] for result in others)}) == 3


def test_a_message_that_makes_a_pipeline_raise_costs_only_itself(caplog):
    class Fragile(CbcPipeline):
        def process(self, batch, state, models):
            yield from super().process(batch, state, models)
            if any(item.message.ref == "SECRET" for item in batch):
                raise KeyError(batch[0].message.ref)

    events, undisturbed, site = traffic("cbc", 300), Site(), Site(pipelines=[Fragile(PipelineSettings())])
    results = site.commit([*events[:111], event(cbc(sample_id="SECRET", simulated=True)), *events[111:]])
    assert [result for result in results if "reason" not in result] == undisturbed.commit(events)
    assert sum("KeyError" in result.get("reason", "") for result in results) == 1
    assert site.state() == undisturbed.state()
    assert "KeyError" in caplog.text and "SECRET" not in caplog.text


def test_a_tube_that_cannot_be_stored_leaves_nothing_of_its_input_behind():
    class Unstorable(CbcPipeline):
        def process(self, batch, state, models):
            yield from super().process(batch, state, models)
            for tube in state.rack.changed.values():
                tube.reopened = object() if tube.sample_id == "odd" else None

    events, undisturbed, site = traffic("cbc", 40), Site(), Site(pipelines=[Unstorable(PipelineSettings())])
    site.commit([*events[:20], event(cbc(sample_id="odd", patient_id="P", simulated=True)), *events[20:]])
    undisturbed.commit(events)
    assert site.state() == undisturbed.state()


def test_a_simulated_store_keeps_its_learning_from_real_results():
    site = Site(history_of="cbc")
    site.refit("risk")
    learned = site.state()
    result = site.send("cbc", cbc({"hgb": 5}))
    assert result["critical"] and result["isolated"]
    assert (result["risk"]["predicted"]["batch"], result["models"]["risk"], site.state()) == (
        None,
        None,
        learned,
    )


def test_a_real_store_learns_nothing_from_simulated_data():
    site = Site()
    site.send("cbc", cbc())
    learned = site.state()
    assert all(result["isolated"] for result in site.commit(traffic("cbc", 20)))
    assert site.state() == learned


def test_a_candidate_must_beat_the_active_model_and_can_be_rolled_back():
    site = Site()
    assert site.refit("risk")[0] == "waiting"
    site.commit(history("cbc"))
    assert [site.refit("risk")[0] for _ in range(2)] == ["promoted", "kept_active"]
    site.commit(traffic("cbc", 6000, seed=2))
    assert site.refit("risk") == ("promoted", "version 3")
    assert [registry.rollback(site.db, "risk", "A. Tester", 0) for _ in range(2)] == [1, None]


def test_a_device_past_the_limit_is_refused_and_the_others_go_on():
    site = Site()
    results = site.commit([event(cbc(sample_id=f"N{n}"))._replace(device=f"d{n}") for n in range(10_001)])
    assert [result.get("reason") for result in results[-2:]] == [
        None,
        "this gateway already serves its limit of 10,000 devices",
    ]
    assert site.send("cbc", cbc(sample_id="S2"), "d0")["decision"] == "release"
