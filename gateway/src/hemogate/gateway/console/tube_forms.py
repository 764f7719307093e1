"""Reading the worklist's forms into the fields of their actions."""

import re
from typing import Any

from starlette.datastructures import FormData

from hemogate.gateway.console.forms import quantity, text
from hemogate.gateway.console.timeline import ENTRY_NAMES
from hemogate.pipelines.analytes import ANALYTES
from hemogate.pipelines.messages import UnusableInput
from hemogate.pipelines.specimens import work
from hemogate.pipelines.specimens.record import Specimen

_TEXTS = {
    "acknowledge": ("told",),
    "amend-call": ("entry", "told", "reason"),
    "verify": ("run", "reason", "comment", "told"),
    "correct": ("run", "reason", "comment", "told"),
    "resolve": ("note",),
    "assign": ("sample_id", "patient_id", "patient_authority", "run", "reason"),
    "withdraw": ("entry", "reason"),
    "cancel": ("reason",),
    "add-tests": ("reason",),
    "refer": ("reason",),
    "answer": ("interpretation",),
}


def may_release_with_smear(tube: Specimen) -> bool:
    """Whether a normal smear leaves nothing to decide: it is the first, and the tube has one sound run."""
    is_plain = tube.status == "review" and not (tube.had_final or tube.reopened or work.awaits_call(tube))
    return is_plain and tube.smear() is None and sum(not run.replaced for run in tube.runs) == 1


def steps_of(form: FormData, tube: Specimen) -> list[tuple[str, dict[str, Any]]]:
    """The actions that a form asks for, each with its fields."""
    action = text(form, "do")
    fields = fields_of(action, form)
    if not (action == "smear" and text(form, "release")):
        return [(action, fields)]
    if fields["abnormal"] or not may_release_with_smear(tube):
        raise UnusableInput("this tube needs a look before its release; save the smear, and then verify it")
    return [(action, fields), ("verify", fields_of("verify", FormData()))]


def as_if_complete(form: FormData) -> FormData:
    """For a preview, the form with a stand-in for a name or a needed reason that is yet to be typed."""
    stand_ins = {"author": "(your name)"}
    changes = "withhold" in form or any(name.startswith("value.") for name in form)
    if changes or text(form, "do") not in ("verify", "assign"):
        stand_ins["reason"] = "(your reason)"
    return FormData(
        [*form.multi_items(), *((name, each) for name, each in stand_ins.items() if not text(form, name))]
    )


def check_run_chosen(form: FormData, tube: Specimen) -> None:
    """The page saves no report of several runs until one is chosen, so a preview must not choose for it."""
    if text(form, "do") in ("verify", "correct") and len(tube.runs) > 1 and not text(form, "run"):
        raise UnusableInput("choose the run to report")


def fields_of(action: str, form: FormData) -> dict[str, Any]:
    if action == "smear":
        return _smear(form)
    if action not in _TEXTS:
        raise UnusableInput("that cannot be done with a tube")
    fields: dict[str, Any] = {name: text(form, name) for name in _TEXTS[action]}
    if fields.get("told"):
        fields["read_back"] = bool(text(form, "read_back"))
    if action == "add-tests":
        fields["tests"] = [str(test) for test in form.getlist("test")]
    if action == "assign":
        fields["merge"] = bool(text(form, "merge"))
    if action in ("verify", "correct"):
        fields |= {"values": _values(form), "refuse_contradictions": not text(form, "contradicts")}
        fields |= wbc_choice(form)
    if action == "withdraw" and not fields["entry"]:
        raise UnusableInput("choose the entry to withdraw")
    return fields


def wbc_choice(form: FormData) -> dict[str, bool]:
    said = text(form, "wbc_already_corrected")
    return {"wbc_already_corrected": said == "yes"} if said in ("yes", "no") else {}


def _smear(form: FormData) -> dict[str, Any]:
    findings = [str(finding) for finding in form.getlist("finding")]
    findings += [other] if (other := text(form, "other")) else []
    if not (findings or text(form, "normal")):
        raise UnusableInput("choose Normal, or a finding")
    return {"abnormal": not text(form, "normal"), "findings": findings}


def _values(form: FormData) -> dict[str, float | None]:
    values: dict[str, float | None] = {}
    for name, analyte in ANALYTES.items():
        typed = quantity(form, f"value.{name}", analyte.label, analyte.lowest, analyte.highest)
        withheld = name in form.getlist("withhold")
        if withheld and typed is not None:
            raise UnusableInput(f"either change {analyte.label} or withhold it")
        if withheld or typed is not None:
            values[name] = typed
    return values


def in_page_words(refusal: str) -> str:
    """A refusal names the API's fields, such as `sample_id`. A page has them as plain words."""
    refusal = refusal.replace("yes or no for `wbc_already_corrected`", "whether it has")
    refusal = refusal.replace("say which in `values`", 'say which under "Change or withhold values"')
    refusal = re.sub(r"since revision \d+, and its status is \w+", "since you opened it", refusal)
    for kind, name in ENTRY_NAMES.items():
        refusal = re.sub(rf"(?<=[:;] ){kind}(?= by )", name.lower(), refusal)
    return re.sub(r"`(\w+)`", lambda field: field[1].replace("_", " "), refusal)
