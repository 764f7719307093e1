"""Ordered panels: the tests that each asks for, which still lack a result, and which panel a value answers."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from hemogate.pipelines.analytes import (
    ANALYTES,
    BY_LOINC,
    THREE_PART_CELLS,
    WHITE_CELLS,
    chemistry_named,
    count_named,
)
from hemogate.pipelines.specimens.record import Order, Panel, Run, Specimen

CBC = "cbc"
INCOMPLETE = "order.incomplete"
# What an analyzer can be asked to run.
TESTS = {
    CBC: "Blood count",
    "differential": "Differential",
    "reticulocytes": "Reticulocytes",
    "nrbc": "Nucleated red cells",
}

_OF_CLASS = dict.fromkeys((*WHITE_CELLS, *THREE_PART_CELLS, "ig"), "differential") | {
    "retic": "reticulocytes",
    "nrbc": "nrbc",
}
_TEST_OF = {name: _OF_CLASS.get(name.partition("_")[0], CBC) for name in ANALYTES}

# Words, LOINC panels and CPT codes.
_WITH_DIFF = r"cbcdr?|cbcw?diff?|cdr?|fbc|fbe|nfs|full blood \w+|57021-8|57782-5|69742-5|85025"
_WORDS = {
    CBC: rf"{_WITH_DIFF}|cbc\w*|blood (cell )?count|h(a?e|é)mogram\w*|blutbild|血常规|58410-2|57022-6|85027",
    "differential": rf"{_WITH_DIFF}|\d?diff?|differential\w*|57023-4|69738-3",
    "reticulocytes": r"ret|retic\w*|cbcd?r|cdr|50262-5|85045",
    "nrbc": r"nrbcs?",
}
_NAMED = {test: re.compile(rf"\b({words})\b") for test, words in _WORDS.items()}
_NOT_ASKED = re.compile(r"\b(w/?o|without|no|c\.?|clostridi\w+) ?(auto\w* )?diff\w*")
_OTHER_WORK = re.compile(
    r"\b(esr|sed\w* rate|\w*a1c|pt|inr|a?ptt|d-?dimer|fibrinogen|[bc]mp|metabolic|lipid|glucose|crp|ferritin"
    r"|troponin|electro\w+|creatinine|culture|urin\w*|csf|fluid|abo|type and screen|smear|film|toxin)\b"
)


def read_panel(panel: Panel, site_panels: Mapping[str, Sequence[str]]) -> Panel | None:
    """Fill in what its code asks for. None for work that no hematology analyzer does."""
    code = "".join(panel.code[:1])
    # Settings from the environment come in lower case.
    if (own := site_panels.get(code, site_panels.get(code.lower()))) is not None:
        panel.tests = list(own)
        return panel if own else None
    if (asked := _asked_by(*panel.code)) is None:
        return None
    panel.tests, panel.analyte, panel.unknown = list(asked[0]), asked[1], not asked[0]
    return panel


@lru_cache(maxsize=1024)
def _asked_by(*code: str) -> tuple[tuple[str, ...], str | None] | None:
    """Its tests, and its analyte if it is for only one."""
    words = _NOT_ASKED.sub("", " ".join(code).lower().replace("_", " "))
    tests = tuple(test for test, named in _NAMED.items() if named.search(words))
    if CBC in tests:
        return tests, None
    if _OTHER_WORK.search(words) or any(map(chemistry_named, code[:2])):
        return None
    names = (BY_LOINC[each].name if each in BY_LOINC else count_named(each) for each in code[:2])
    if not tests and (name := next(filter(None, names), None)):
        return (_TEST_OF[name],), name
    return tests, None


def _of_count(order: Order) -> list[Panel]:
    """A code that is not known may be the blood count, unless another panel is that."""
    if len(order.panels) == 1:
        return order.panels
    known = [panel for panel in order.panels if not panel.unknown]
    return known if any(CBC in panel.tests and not panel.analyte for panel in known) else order.panels


def standing(order: Order) -> list[Panel]:
    return [panel for panel in _of_count(order) if panel.cancelled_at is None]


def is_cancelled(order: Order | None) -> bool:
    return order is not None and not standing(order)


def reportable(order: Order) -> list[Panel]:
    """The panels that a report may answer. Under an unknown code, it could complete another bench's order."""
    return [panel for panel in standing(order) or _of_count(order) if not panel.unknown]


def sections(
    order: Order | None, names: Collection[str], *, every: bool = False
) -> list[tuple[Panel | None, list[str]]]:
    """Each panel that has results among `names`, or `every` one. The first also takes those that nobody ordered."""
    found: list[tuple[Panel | None, list[str]]] = []
    for panel in sorted(reportable(order) if order else (), key=lambda each: CBC not in each.tests):
        if (own := [name for name in names if _covers(panel, name)]) or every:
            found.append((panel, own))
    if not found:
        return [(None, list(names))]
    elsewhere = {name for _, own in found[1:] for name in own}.difference(found[0][1])
    return [(found[0][0], [name for name in names if name not in elsewhere]), *found[1:]]


def _covers(panel: Panel, name: str) -> bool:
    if panel.analyte:
        return name == panel.analyte
    return ("differential" if name.startswith("differential.") else _TEST_OF.get(name)) in panel.tests


def answered(order: Order | None, names: Collection[str]) -> set[tuple[str, str]]:
    return {panel.key for panel, _ in sections(order, names) if panel}


def lacking(order: Order | None, names: Collection[str]) -> list[str]:
    """The tests that are not among `names`, of the panels that they answer in part."""
    run = set(map(_TEST_OF.get, names))
    begun = (panel for panel in (standing(order) if order else ()) if not run.isdisjoint(panel.tests))
    return list(dict.fromkeys(test for panel in begun for test in panel.tests if test not in run))


def awaited(specimen: Specimen) -> list[str]:
    """The tests that the LIS or a person has asked for, and that have no result."""
    if not (specimen.order or specimen.events):
        return []
    ordered = [test for panel in standing(specimen.order) for test in panel.tests] if specimen.order else []
    added = [(test, event.revision) for event in specimen.standing("add-tests") for test in event.tests]
    return _without_result(specimen, [*((test, 0) for test in ordered), *added])


def to_run(specimen: Specimen, *, again: bool) -> list[str]:
    """What to tell an analyzer that asks: every test of the tube, for as long as one of them has no result.

    With `again`, a person has marked the tube for a rerun.
    """
    if specimen.status == "cancelled" or specimen.identity or is_cancelled(specimen.order):
        return []
    # A rule that asks again after its test was run must not send the tube round for ever.
    by_rule = {
        _TEST_OF.get(word, CBC if word == "indices" else word): run.revision
        for run in specimen.runs[::-1]
        for word in run.assessment.further_tests
        if not _OTHER_WORK.search(word.lower())
    }
    missing = awaited(specimen) + _without_result(specimen, by_rule.items())
    if again:
        missing += [test for test in TESTS if any(_has(run.assessment.values, test) for run in specimen.runs)]
    panels = standing(specimen.order) if specimen.order else []
    if not specimen.runs and any(panel.unknown for panel in panels):
        # The analyzer's usual panel has a differential, and an unknown code may mean that.
        missing.append("differential")
    if not (missing or again):
        return []
    ordered = [test for panel in panels for test in panel.tests]
    return list(dict.fromkeys([CBC, *ordered, *missing]))


def _without_result(specimen: Specimen, asked: Iterable[tuple[str, int]]) -> list[str]:
    """Each test comes with the revision at which it was asked for, and only a later run answers it."""
    given_up = {
        test: event.revision for event in specimen.standing("resolve", "verify") for test in event.tests
    }
    entered = specimen.report.values if specimen.report and specimen.report.signed else {}
    signatures = specimen.standing("verify", "correct")
    released = {id for event in signatures for id in (event.run, *event.sources.values())}
    runs = [run for run in specimen.runs if run.id in released or _is_sound(run)]
    missing = [
        test
        for test, since in asked
        if given_up.get(test, 0) <= since
        if not any(run.revision > since and _answers(run, test) for run in runs)
        if since or not _has(entered, test)
    ]
    return list(dict.fromkeys(missing))


def _is_sound(run: Run) -> bool:
    """One that only lacks a test may be replaced too, but nothing is wrong with its numbers."""
    reasons = {flag.code for flag in run.assessment.flags if flag.action != "note"}
    return not run.assessment.replaceable or reasons == {INCOMPLETE}


def _answers(run: Run, test: str) -> bool:
    return test not in TESTS or _has(run.assessment.values, test)


def _has(values: Mapping[str, float | None], test: str) -> bool:
    return any(value is not None and _TEST_OF.get(name) == test for name, value in values.items())


def overdue_from(specimen: Specimen) -> float | None:
    """When a tube that waits for no person comes onto the worklist, for lack of a result."""
    if specimen.due_at is None or specimen.queue or specimen.status == "cancelled" or not awaited(specimen):
        return None
    return specimen.due_at
