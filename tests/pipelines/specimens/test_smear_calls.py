"""What a smear gives that must be called: a count's critical values as its tube changes, and new findings."""

import pytest

from hemogate.gateway.lis.oru import oru
from hemogate.gateway.lis.settings import LisSettings
from hemogate.gateway.reporting.criticals import facts_of
from hemogate.gateway.store import worklist
from hemogate.pipelines.specimens import work
from hemogate.pipelines.specimens.settings import DifferentialSettings
from tests.support.bench import LOW_PLT, MASKED_PLT, Bench, Refused, at

FEW_NEUTROPHILS = {"neut": 6, "lymph": 94}
BLASTS = {"neut": 60, "lymph": 35, "blast": 5}


@pytest.fixture
def bench():
    return Bench()


def untold(bench, count):
    tube = bench.tube(count)
    found = {flag.code.removeprefix("critical."): flag.value for flag in work.untold(tube)}
    assert (tube.queue == "critical") == bool(found)
    return found


def tick(bench, count, *findings):
    """A smear entered on the tube's page."""
    tube = bench.tube(count)
    label = {
        "sample_id": tube.sample_id,
        "reviewed_at": at(1),
        "result_id": count["id"],
        "revision": tube.revision,
    }
    bench.enter("smear", label | {"abnormal": bool(findings), "findings": findings}, "console", True)


def withdraw(bench, count, kind):
    bench.act("withdraw", count, entry=bench.tube(count).standing(kind)[-1].id, reason="The wrong tube")


@pytest.mark.parametrize(
    "steps",
    [["differential"], ["differential", "verify"], ["verify"]],
    ids=["open", "final", "with the signature"],
)
def test_a_count_that_a_later_runs_wbc_makes_critical_waits_for_its_call_at_once(bench, steps):
    count = bench.run(LOW_PLT | {"wbc": 12})
    bench.act(steps[0], count, differential=FEW_NEUTROPHILS)
    for step in steps[1:]:
        bench.act(step, count)
    assert untold(bench, count) == {}
    bench.run(LOW_PLT | {"wbc": 5}, 0.5)
    assert untold(bench, count) == {"neut_abs.low": 0.3}
    bench.act("acknowledge", count, told="Dr Lee")
    assert untold(bench, count) == {}


def test_a_count_made_while_wbc_was_masked_is_judged_by_the_rerun_and_no_later_one_ends_it(bench):
    count = bench.run(LOW_PLT | {"wbc": "----"})
    bench.act("differential", count, differential=FEW_NEUTROPHILS)
    bench.run(MASKED_PLT | {"wbc": 5}, 0.5)
    bench.run(LOW_PLT | {"wbc": 12}, 0.6)
    assert bench.tube(count).runs[1].replaced and untold(bench, count) == {"neut_abs.low": 0.3}


@pytest.mark.parametrize("change", ["withdrawn call", "other patient"])
def test_a_recount_loses_its_call_with_the_call(bench, change):
    count = bench.run(LOW_PLT | {"wbc": 5})
    bench.act("differential", count, differential=FEW_NEUTROPHILS)
    bench.act("acknowledge", count, told="Dr Lee")
    bench.act("differential", count, differential={"neut": 4, "lymph": 96})
    assert untold(bench, count) == {}
    if change == "other patient":
        bench.act("assign", count, patient_id="P2")
    else:
        withdraw(bench, count, "acknowledge")
    assert untold(bench, count) == {"neut_abs.low": 0.2}


def test_a_corrected_wbc_that_a_person_has_since_replaced_is_not_called_for_the_new_patient(bench):
    count = bench.run(LOW_PLT | {"wbc": 3})
    bench.act("differential", count, differential={"neut": 100}, nrbc=100, wbc_already_corrected=False)
    assert untold(bench, count) == {"wbc.low": 1.5}
    bench.act("verify", count, values={"wbc": 2.5}, reason="Chamber count", told="Dr Lee")
    bench.act("assign", count, patient_id="P2")
    assert untold(bench, count) == {}


def test_an_estimate_is_judged_by_the_limits_of_the_patient_whom_the_tube_turns_out_to_be(bench):
    bench.run(sample_id="EARLIER", patient_id="BABY", birth_date=at(-48)[:10])
    count = bench.run(MASKED_PLT, 1, age_years=50)
    bench.act("differential", count, platelet_estimate=40)
    assert untold(bench, count) == {}
    bench.act("assign", count, patient_id="BABY")
    assert untold(bench, count) == {"plt.low": 40}


def test_the_wait_for_a_call_runs_from_the_count_and_through_a_recount(bench):
    count = bench.run(LOW_PLT | {"wbc": 5})
    bench.clock += 3000
    bench.act("differential", count, differential=FEW_NEUTROPHILS)
    counted_at = bench.tube(count).differential().at
    bench.clock += 598
    bench.act("differential", count, differential={"neut": 4, "lymph": 96})
    assert worklist.oldest(bench.db, "critical") == counted_at and facts_of(bench.tube(count)).uncalled
    bench.act("acknowledge", count, told="Dr Lee")
    assert facts_of(bench.tube(count)).minutes == 10


@pytest.mark.parametrize(
    ("entered", "code"),
    [
        ({"differential": BLASTS}, "smear.blasts"),
        ({"grades": {"auer_rods": 1}}, "smear.blasts"),
        ({"grades": {"parasites": 1}}, "smear.parasites"),
    ],
)
@pytest.mark.parametrize("apart", [True, False])
def test_new_blasts_and_parasites_are_called_before_they_are_final(bench, entered, code, apart):
    count = bench.run(LOW_PLT)
    if apart:
        bench.act("differential", count, **entered)
        assert untold(bench, count) == {code: None}
    signing = {} if apart else entered
    with pytest.raises(Refused, match="on the smear, and nobody has been told"):
        bench.act("verify", count, **signing)
    bench.act("verify", count, told="Dr Lee", **signing)
    assert bench.state_of(count) == ("final", None) and bench.reports(count)[-1].calls[0].told == "Dr Lee"


def test_a_ticked_finding_asks_for_a_call_and_only_a_person_takes_it_back(bench):
    count = bench.run()
    bench.smear(findings=["blasts"], hours=0.5)
    assert untold(bench, count) == {}
    tick(bench, count, "parasites", "nrbc")
    bench.smear(abnormal=False, hours=2)
    assert untold(bench, count) == {"smear.parasites": None}
    tick(bench, count, "nrbc")
    assert untold(bench, count) == {}


@pytest.mark.parametrize(
    ("first", "second", "is_new"),
    [
        ("called", {}, False),
        ("called", {"hours": 31 * 24}, True),
        ("called", {"patient_id": "P2"}, True),
        ("not called", {}, True),
        ("withdrawn", {}, True),
    ],
)
def test_blasts_are_new_unless_a_call_about_a_recent_tube_of_the_patient_stands(bench, first, second, is_new):
    count = bench.run(LOW_PLT)
    bench.act("differential", count, differential=BLASTS)
    if first != "not called":
        bench.act("acknowledge", count, told="Dr Lee")
    if first == "withdrawn":
        withdraw(bench, count, "smear")
    later = bench.run(LOW_PLT, **{"hours": 24, "sample_id": "LATER"} | second)
    bench.act("differential", later, differential=BLASTS)
    assert bool(untold(bench, later)) is is_new
    bench.act("assign", later, patient_id="P3")
    assert untold(bench, later) == {"smear.blasts": None}


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("Blasts", ["smear.blasts"]),
        ("Malaria parasites seen", ["smear.parasites"]),
        ("No parasites, but a few myeloblasts", ["smear.blasts"]),
        ("Blasts with no Auer rods", ["smear.blasts"]),
        ("No blasts or parasites seen", []),
        ("Erythroblasts", []),
    ],
)
@pytest.mark.parametrize("as_morphology", [False, True])
def test_a_typed_finding_is_called_like_a_ticked_one(bench, text, codes, as_morphology):
    count = bench.run(LOW_PLT)
    if not as_morphology:
        tick(bench, count, text)
    elif codes:
        with pytest.raises(Refused, match="nobody has been told"):
            bench.act("verify", count, morphology=[text])
        bench.act("verify", count, morphology=[text], told="Dr Lee")
        assert untold(bench, count) == {} and bench.reports(count)[-1].called_and_gone == []
        withdraw(bench, count, "acknowledge")
    else:
        bench.act("verify", count, morphology=[text])
    assert list(untold(bench, count)) == codes


@pytest.mark.parametrize("was_final", [False, True])
def test_a_withdrawn_call_excuses_no_finding_that_is_yet_to_be_reported(bench, was_final):
    count = bench.run(LOW_PLT)
    tick(bench, count, "blasts")
    bench.act("acknowledge", count, told="Dr Lee")
    later = bench.run(LOW_PLT if was_final else LOW_PLT | {"plt": 40}, 2, sample_id="LATER")
    assert (bench.tube(later).status == "final") is was_final
    tick(bench, later, "blasts")
    assert untold(bench, later) == {}
    withdraw(bench, count, "acknowledge")
    with pytest.raises(Refused, match="Blasts on the smear, and nobody has been told"):
        bench.act("verify", later)
    bench.act("verify", later, told="Dr Wu")
    assert untold(bench, later) == {}


def test_a_report_names_what_was_called_and_is_not_confirmed(bench):
    count = bench.run(LOW_PLT | {"plt": 8, "hgb": 5, "hct": 15, "rbc": 1.7})
    tick(bench, count, "parasites", "blasts")
    bench.act("acknowledge", count, told="Dr Lee")
    tick(bench, count, "blasts")
    bench.act("verify", count, values={"plt": 180}, reason="Clumps; counted in citrate")
    sent = oru(bench.reports(count)[-1], "main", LisSettings()).decode()
    assert "Called as critical, and not confirmed by this report: PLT 8; Parasites\r" in sent


def test_a_recount_replaces_the_count_and_a_later_smear_does_not(bench):
    count = bench.run(LOW_PLT)
    for neutrophils in (60, 70):
        bench.act("differential", count, differential={"neut": neutrophils, "lymph": 100 - neutrophils})
    bench.smear(abnormal=False, hours=50)
    tube = bench.tube(count)
    assert [tube.is_replaced(event) for event in tube.standing("smear")] == [True, False, False]


@pytest.mark.parametrize(
    ("comment", "finding"),
    [
        ("Occasional blasts seen.", "blasts"), ("No clumps\nBlasts present", "blasts"),
        ("Blasts seen without Auer rods", "blasts"), ("Blasts seen and no parasites", "blasts"),
        ("Blasts not excluded", "blasts"), ("Non-falciparum malaria", "parasites"),
        ("Blasts seen (no Auer rods)", "blasts"), ("Blasts 12% no Auer rods", "blasts"),
        ("Clumps not seen - blasts 20%", "blasts"), ("No clumps and blasts present", "blasts"),
        ("Malaria parasites seen.No clumps", "parasites"), ("No clumps\rBlasts", "blasts"),
        ("Blasts not seen before", "blasts"), ("CD34 negative blasts", "blasts"),
    ],
)  # fmt: skip
def test_a_finding_in_a_smears_comment_waits_for_its_call(bench, comment, finding):
    count = bench.run(LOW_PLT)
    bench.act("differential", count, comments=[comment])
    assert untold(bench, count) == {f"smear.{finding}": None}


@pytest.mark.parametrize("typed", [{"comment": "Blasts seen"}, {"comments": ["Blasts seen"]}])
def test_a_report_with_a_finding_in_a_comment_is_signed_only_with_a_call(bench, typed):
    count = bench.run(LOW_PLT)
    with pytest.raises(Refused, match="Blasts on the smear, and nobody has been told"):
        bench.act("verify", count, **typed)
    bench.act("verify", count, told="Dr Lee", **typed)
    assert bench.state_of(count) == ("final", None) and bench.reports(count)[-1].called_and_gone == []
    withdraw(bench, count, "acknowledge")
    assert untold(bench, count) == {"smear.blasts": None}


@pytest.mark.parametrize("is_final", [False, True])
def test_a_finding_in_the_pathologists_answer_waits_for_its_call(bench, is_final):
    count = bench.run(LOW_PLT)
    bench.act("refer", count, reason="Inclusions?")
    if is_final:
        bench.act("verify", count)
    bench.act("answer", count, interpretation="Ring forms of Plasmodium vivax.")
    assert untold(bench, count) == {"smear.parasites": None}


@pytest.mark.parametrize(
    "denial",
    [
        "No blasts or parasites seen. Malaria screen negative.", "Malaria: no parasites seen", "Blasts - none seen",
        "No blasts/parasites seen", "Parasites seen: none", "No abnormal cells (blasts) seen",
    ],
)  # fmt: skip
def test_stock_comments_and_denials_need_no_call(bench, denial):
    count = bench.run(LOW_PLT)
    bench.act("differential", count, comments=DifferentialSettings().comments)
    bench.act("verify", count, comment=denial)
    assert bench.state_of(count) == ("final", None)
