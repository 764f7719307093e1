"""Which tube a smear or a serum value belongs to, and what it answers."""

from itertools import permutations

import pytest

from hemogate.pipelines.cbc.history import HISTORY
from hemogate.pipelines.jaundice.refit import PAIRS as SKIN_PAIRS
from hemogate.pipelines.smear.examples import PAIRS
from tests.support.bench import BARCODE, LOW_PLT, Bench, at


@pytest.fixture
def bench():
    return Bench()


@pytest.mark.parametrize(
    ("sample", "label", "settles"),
    [
        (BARCODE, {"hours": 13}, True), (BARCODE, {"hours": 168}, True), (BARCODE, {"hours": 169}, False),
        (BARCODE, {"hours": -0.01}, True), (BARCODE, {"hours": -0.1}, False),
        (BARCODE, {"hours": 1, "patient_id": "P2"}, False),
        ("7", {"hours": 13}, True), ("7", {"hours": 20}, True), ("7", {"hours": 21}, False),
        ("7", {"hours": 50, "patient_id": "P1"}, True),
    ],
)  # fmt: skip
@pytest.mark.parametrize("label_first", [False, True])
def test_the_worklist_history_and_learning_agree_whose_a_smear_is(bench, sample, label, settles, label_first):
    if label_first:
        bench.smear(sample_id=sample, **label)
    count = bench.run(LOW_PLT, sample_id=sample)
    if not label_first:
        bench.smear(sample_id=sample, **label)
    assert bench.state_of(count) == ("review", "verify" if settles else "review")
    assert bench.rows(HISTORY)["P1"].reviews[0].abnormal is (True if settles else None)
    assert list(bench.rows(PAIRS)) == [count["specimen_id"]] * settles
    linked = bench.db.execute("SELECT specimen FROM inputs WHERE kind = 'smear'").fetchone()
    assert (linked == (count["specimen_id"],)) == settles
    assert bench.sent(count) == ["preliminary"]


def test_a_smear_finds_its_day_in_any_order_though_the_number_recurs():
    steps = [(-24, "A"), (0, "B"), (24, "C"), None]
    for order in permutations(steps):
        bench = Bench()
        for step in order:
            if step:
                bench.run(LOW_PLT, step[0], sample_id="7", patient_id=step[1])
            else:
                bench.smear(13, sample_id="7")
        assert [example.patient_id for example in bench.rows(PAIRS).values()] == ["B"]
        assert sorted(queue for queue, _ in bench.waiting()) == ["review", "review", "verify"]


def test_a_smear_that_another_tube_has_used_settles_nothing_for_a_late_tube_with_its_id(bench):
    first = bench.run(LOW_PLT, sample_id="7")
    bench.smear(1, sample_id="7")
    late = bench.run(LOW_PLT, 0.5, "xn-2", sample_id="7", patient_id="P2")
    assert [bench.tube(each).queue for each in (first, late)] == ["verify", "review"]


def test_a_smear_that_two_tubes_fit_is_refused_until_it_says_which(bench):
    tubes = [bench.run(LOW_PLT, n, f"xn-{n}", sample_id="7", patient_id=f"P{n}") for n in (1, 2)]
    assert "give `patient_id` or `result_id`" in bench.smear(3, sample_id="7")["reason"]
    assert [bench.tube(each).queue for each in tubes] == ["review", "review"]
    bench.smear(900, sample_id="7", result_id=tubes[0]["id"])
    assert [bench.tube(each).queue for each in tubes] == ["verify", "review"]


def test_a_smear_read_before_a_rerun_was_made_does_not_answer_its_new_reason(bench):
    first = bench.run(LOW_PLT)
    bench.run(LOW_PLT, 2, alarms=["blasts"])
    bench.smear(1)
    assert bench.tube(first).queue == "review"


def test_a_serum_value_settles_a_newborns_review_and_a_verdict_does_not(bench):
    reading = bench.enter(
        "skin", {"sample_id": "N1", "measured_at": at(0), "age_hours": 10, "features": {"b": 20}}
    )
    bench.enter("bilirubin-reference", {"sample_id": "N1", "drawn_at": at(1), "jaundiced": True})
    assert bench.waiting() == [("review", "N1")]
    bench.enter("bilirubin-reference", {"sample_id": "N1", "drawn_at": at(2), "bilirubin": 9.5})
    assert (bench.waiting(), [each.mg_dl for each in bench.rows(SKIN_PAIRS).values()]) == ([], [9.5])
    bench.act("withdraw", reading, entry=bench.tube(reading).events[-1].id, reason="Another infant's")
    assert (bench.waiting(), [each.mg_dl for each in bench.rows(SKIN_PAIRS).values()]) == (
        [("review", "N1")],
        [None],
    )
