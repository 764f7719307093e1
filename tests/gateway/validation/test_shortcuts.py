"""Stored counts get the flags that a gateway gave them, whatever `validate` leaves out or shares."""

from contextlib import closing, suppress
from random import Random

import pytest

from hemogate.gateway.store.database import open_reader
from hemogate.gateway.validation import stored, workers
from hemogate.gateway.validation.reevaluation import Start
from hemogate.gateway.validation.stored import StoredCounts
from tests.support.bench import CRITICAL_PLT, LOW_PLT, Refused, at, codes, with_hgb
from tests.support.controls import CONTROLS, control
from tests.support.orders import Lab, adt, order
from tests.support.site import NORMAL
from tests.support.validation import record_settings, settings, with_smear_model

OTHERS = [
    {"cbc": {"critical_low": {"plt": 10, "hgb": 9.5}}},
    {"rules": '[rule.7]\naction = "off"\n[rule.hgb_delta]\naction = "hold"'},
]


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(workers, "FORKS", False)


def new_lab(folder, **sections):
    record_settings((lab := Lab(folder, **sections)).db, settings(**sections))
    return lab


def reevaluated(folder, *both, start=Start(False)):  # noqa: B008
    """Each side's outcomes."""
    sides = {}, {}
    with closing(open_reader(folder)) as db:
        counts = StoredCounts(db, *both)
        with workers.Workers(*both, start, ask_each_other=counts.is_shared_out) as pair:
            for judged in counts.judge(pair, lambda *_: None, lambda: None):
                for side, own in zip(sides, judged, strict=True):
                    side |= {
                        each.id: (each.decision, [x.message for x in each.flags]) for each in own.outcomes
                    }
    return sides


def as_answered(answers):
    return {each["id"]: (each["decision"], [flag["message"] for flag in each["flags"]]) for each in answers}


def assert_as_live(folder, answers, own=None):
    own = own or settings()
    assert reevaluated(folder, own, own) == (as_answered(answers),) * 2


def work_a_day(lab, random, with_lis, wards):
    """Returns each run's answer. Wards share no ids. An action that the tube refuses is stored as rejected."""
    by_ward = [[] for _ in range(wards)]
    for step in range(260):
        ward, turn = random.randrange(wards), step // wards
        answers, people = by_ward[ward], 25 // wards + 2
        sample, patient = (
            f"TUBE-{ward}-{random.randrange(turn // 2 + 2)}",
            f"P{ward}-{random.randrange(people)}",
        )
        if with_lis and random.random() < 0.5:
            merge = adt("A40", former=f"P{ward}-{random.randrange(people)}", patient=patient)
            moves = [adt(event, ward="ONC", patient=patient) for event in ("A02", "A08")]
            with suppress(Refused):
                lab.lis(
                    random.choice([order(sample, placer=f"PL{step}", patient=patient)] * 9 + [*moves, merge])
                )
        values = random.choice([NORMAL, NORMAL, LOW_PLT, CRITICAL_PLT, with_hgb(9), NORMAL | {"plt": "----"}])
        ids = {"sample_id": random.choice([sample, sample, f"NEW-{step}", f"NEW-{step}", f"ERR00{ward}"])}
        answers.append(
            lab.run(values, step / 20, **ids, patient_id=random.choice([patient] * 3 + [f"Q{step}", None]))
        )
        answer, other = random.choices(answers[-12:], k=2)
        if random.random() < 0.2:
            lab.smear(step / 20, random.random() < 0.5, sample_id=answer["sample_id"])
        if random.random() < 0.5 and (tube := lab.tube(answer)):
            entry = random.choice(tube.events).id if tube.events else "none"
            kind, fields = random.choice([
                ("verify", {"told": "Dr Ek", "run": answer["id"]}), ("acknowledge", {"told": "Dr Ek"}), ("cancel", {}),
                ("correct", {"values": {"plt": 90}}), ("withdraw", {"entry": entry}), ("rerun", {}),
                ("assign", {"patient_id": patient}), ("assign", {"sample_id": other["sample_id"], "merge": True}),
                ("assign", {"sample_id": sample, "patient_id": patient, "run": answer["id"]}),
            ])  # fmt: skip
            with suppress(Refused):
                lab.act(kind, answer, reason="a test", **fields)
    return [answer for answers in by_ward for answer in answers]


@pytest.mark.parametrize("seed", range(12))
def test_the_gateways_settings_give_its_flags_and_others_those_of_a_whole_reevaluation(
    seed, tmp_path, monkeypatch
):
    monkeypatch.setattr(stored, "PAGE_ROWS", [7, 1000][seed // 2 % 2])
    lab = new_lab(folder := tmp_path / "data")
    answers = work_a_day(lab, Random(seed), with_lis=seed % 2, wards=[1, 12, 60][seed % 3])
    taken = {kind for (kind,) in lab.db.execute("SELECT kind FROM inputs WHERE outcome = 'accepted'")}
    assert taken >= {"verify", "cancel", "assign", "smear"}
    own, other = settings(), settings(folder=tmp_path, **OTHERS[seed // 6])
    was, now = reevaluated(folder, own, other)
    assert was == as_answered(answers) != now
    assert reevaluated(folder, other, own) == (now, was)
    monkeypatch.setattr(stored, "keeps_real_stops", lambda *_: False)
    assert reevaluated(folder, own, other) == (was, now)


def by_action(lab):
    lab.act("cancel", first := lab.run(with_hgb(14), sample_id="TUBE-A", patient_id="P1"), reason="clotted")
    return first, "", lab.run(with_hgb(9), 5, sample_id="TUBE-B", patient_id="P1")


def by_action_on_its_first_run(lab):
    first, rerun = (lab.run(with_hgb(14), hours, sample_id="TUBE-A", patient_id="P1") for hours in (0, 0.1))
    lab.act("assign", first, run=rerun["id"], sample_id="TUBE-C", patient_id="P2", reason="two tubes")
    return first, rerun, "delta", lab.run(with_hgb(9), 5, sample_id="TUBE-B", patient_id="P2")


def by_assigned_sample_id(lab):
    lab.act("assign", first := lab.run(LOW_PLT, sample_id="ERR001"), sample_id="TUBE-B", reason="read by eye")
    return first, "rerun", lab.run(NORMAL, 1, sample_id="TUBE-B")


def by_merge(lab):
    first = lab.run(with_hgb(14), sample_id="TUBE-A", patient_id="P1")
    lab.lis(adt("A40", former="P1", patient="P2"))
    return first, "delta", lab.run(with_hgb(9), 5, sample_id="TUBE-B", patient_id="P2")


def by_order(lab):
    lab.order("TUBE-A", placer="PL1")
    first = lab.run(with_hgb(14), sample_id="TUBE-A")
    lab.lis(adt("A02", ward="ONC"))
    lab.order("TUBE-B", placer="PL2")
    return first, "delta", lab.run(with_hgb(9), 5, sample_id="TUBE-B")


def by_number(lab):
    lab.order("TUBE-A", placer="PL1", patient="")
    lab.lis(order("", "CA", "PL1", patient=""))
    return "order.cancelled", lab.run(sample_id="TUBE-A")


def by_audit(lab):
    lab.smear(sample_id="TUBE-A")
    return "smear.audit", lab.run(sample_id="TUBE-B")


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize(
    "story",
    [by_action, by_action_on_its_first_run, by_assigned_sample_id, by_merge, by_order, by_number, by_audit],
)
def test_an_input_reaches_a_count_that_it_does_not_name(story, others, tmp_path):
    lab = new_lab(tmp_path, **(audit := {"smear": {"audit_rate": 1}}))
    earlier = [lab.run(sample_id="OTHER") for _ in range(others)]
    *answers, raised, last = story(lab)
    assert raised in " ".join(codes(last))
    assert_as_live(tmp_path, [*earlier, *answers, last], settings(**audit))


@pytest.mark.parametrize("others", [0, 1])
def test_a_count_from_before_the_first_smear_is_not_drawn_for_the_audit(others, tmp_path):
    lab = new_lab(tmp_path, **(audit := {"smear": {"audit_rate": 1}}))
    # An order between its runs puts the second after what other groups do later.
    answers = [lab.run(LOW_PLT, sample_id="TUBE-A", patient_id="P1")]
    lab.order("TUBE-B", placer="PL1", patient="P1")
    answers.append(lab.run(LOW_PLT | {"plt": 110}, 1, sample_id="TUBE-B"))
    assert answers[-1]["decision"] == "release"
    answers += [lab.run(sample_id="OTHER") for _ in range(others)]
    lab.smear(sample_id="TUBE-C")
    assert_as_live(tmp_path, answers, settings(**audit))


def test_a_rule_that_a_model_may_waive_under_only_one_of_them_is_disputed(tmp_path):
    with closing(open_reader(with_smear_model(folder := tmp_path / "data"))) as db:
        start = Start.of(db)._replace(simulated=False)
    answer = new_lab(folder).run(NORMAL | {"plt": 90}, age_years=50)
    sides = reevaluated(folder, settings(), settings("[rule.7]\nlearnable = false", tmp_path), start=start)
    assert [side[answer["id"]][0] for side in sides] == ["release", "review"]


def test_stops_are_the_real_ones_after_retention_has_dropped_their_controls(tmp_path):
    lab, answers = new_lab(tmp_path), []
    for hours, wrong in enumerate([{}, {"hgb": 9.0}, {}]):
        for level in CONTROLS:
            lab.enter("cbc", control(level, at(hours), **wrong), "xn-1")
        answers.append(lab.run(NORMAL, hours + 0.5, sample_id=f"TUBE-{hours}"))
    assert [each["decision"] for each in answers] == ["release", "hold", "release"]
    lab.db.execute("DELETE FROM inputs WHERE specimen IS NULL")
    assert_as_live(tmp_path, answers)
    # Settings that watch the analyzers otherwise must show their own stops.
    _, now = reevaluated(tmp_path, settings(), settings(quality={"control_hours": 5}))
    assert now[answers[1]["id"]][0] == "release"


def test_a_store_with_no_count_has_no_outcome(tmp_path):
    new_lab(tmp_path)
    assert_as_live(tmp_path, [])
