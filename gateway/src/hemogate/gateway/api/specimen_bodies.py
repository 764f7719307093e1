"""The body of each action on a tube. What a tube allows is decided by its lifecycle, and not here."""

from typing import Annotated, Any, Literal

from pydantic import Field

from hemogate.gateway.api.actions import ActionBody
from hemogate.pipelines.specimens.differential import CELLS, FEATURES
from hemogate.pipelines.specimens.panels import TESTS

# Strict, so that neither `true` nor NaN passes for a result.
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class _OnTube(ActionBody):
    revision: int = Field(ge=0, lt=2**31, strict=True, description="The tube's, as the author saw it.")

    def fields(self) -> dict[str, Any]:
        """What is particular to the action. A null counts as left out."""
        return self.model_dump(exclude={"action", "author", "revision"}, exclude_none=True)


class _WithSlide(_OnTube):
    differential: dict[str, Number] | None = Field(
        None, description=f"How many of `cells` were of each class: {', '.join(CELLS)}."
    )
    cells: int | None = Field(None, strict=True, description="How many were counted, if not 100.")
    nrbc: int | None = Field(
        None, strict=True, description="The nucleated red cells seen beside those `cells`."
    )
    wbc_already_corrected: bool | None = Field(
        None,
        strict=True,
        description="Whether the analyzer's WBC leaves them out. Needed where neither its run nor the settings say.",
    )
    grades: dict[str, Annotated[int, Field(strict=True)]] | None = Field(
        None, description=f"1, 2 or 3, for any of {', '.join(FEATURES)}."
    )
    platelet_estimate: Number | None = Field(None, description="In 10^9/L.")
    comments: list[str] | None = Field(None, description="On the smear, for the report.")


class Differential(_WithSlide):
    """Record what was counted and graded on the smear. It replaces an earlier one, and verifies nothing."""

    action: Literal["differential"]


class Refer(_OnTube):
    """Put the tube in the pathologist's queue."""

    action: Literal["refer"]
    reason: str


class Answer(_OnTube):
    """A pathologist's answer to a referral. A final report gets it at once."""

    action: Literal["answer"]
    interpretation: str


class _Signing(_WithSlide):
    run: str | None = Field(None, description="The id of the run to report. Needed when runs disagree.")
    values: dict[str, Number | None] | None = Field(
        None, description="By analyte, in the units of `flags`. Null withholds one. Needs `reason`."
    )
    refuse_contradictions: bool | None = Field(
        None, strict=True, description="Refuse values that contradict each other. Otherwise they are marked."
    )
    morphology: list[str] | None = None
    comment: str | None = None
    told: str | None = Field(None, description="Records the call about a critical value in the same step.")
    read_back: bool | None = Field(None, strict=True)


class Verify(_Signing):
    """Sign the report of a tube in review or on hold."""

    action: Literal["verify"]
    reason: str | None = Field(None, description="Needed for a held run, and with `values`.")


class Correct(_Signing):
    """Change a report that has gone out as final."""

    action: Literal["correct"]
    reason: str


class Cancel(_OnTube):
    action: Literal["cancel"]
    reason: str


class Acknowledge(_OnTube):
    """Record the call about a critical value."""

    action: Literal["acknowledge"]
    told: str = Field(description="Who was told.")
    read_back: bool | None = Field(None, strict=True, description="Whether they read the value back.")


class AmendCall(_OnTube):
    """Amend the record of a call. A final report is corrected to match."""

    action: Literal["amend-call"]
    entry: str = Field(description="The id of the call's event.")
    told: str = Field(description="Who was told.")
    read_back: bool | None = Field(None, strict=True, description="Left out, it stays as it was.")
    reason: str | None = None


class Resolve(_OnTube):
    """Close a skin reading or a chemistry panel. A blood count must still be verified.

    On a tube that only lacks tests that were asked for, it gives them up.
    """

    action: Literal["resolve"]
    note: str = Field(description="What was done.")


class Assign(_OnTube):
    """Give the tube its ids. One that is left out is confirmed."""

    action: Literal["assign"]
    run: str | None = Field(None, description="Only this run gets the ids, and leaves its tube.")
    merge: bool = Field(False, description="If another tube has the ids, these runs are its reruns.")
    sample_id: str | None = None
    patient_id: str | None = Field(None, description="Empty for no patient.")
    patient_authority: str | None = None
    reason: str | None = None


class Withdraw(_OnTube):
    """Take back an entry. The trail keeps it."""

    action: Literal["withdraw"]
    entry: str = Field(description="The id of its event.")
    reason: str


class Smear(_OnTube):
    """Record what the smear showed. It verifies nothing."""

    action: Literal["smear"]
    abnormal: bool = Field(strict=True)
    findings: list[str] = Field(default_factory=list)


class AddTests(_OnTube):
    """Have an analyzer run further tests, when it next asks about the tube."""

    action: Literal["add-tests"]
    tests: list[str] = Field(description=f"Any of {', '.join(TESTS)}.")
    reason: str | None = None


SpecimenAction = (
    Verify
    | Correct
    | Cancel
    | Acknowledge
    | AmendCall
    | Resolve
    | Assign
    | Withdraw
    | Smear
    | AddTests
    | Differential
    | Refer
    | Answer
)
