"""A finding about one run, and the decision that findings add up to."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

FlagAction = Literal["note", "review", "hold"]
Decision = Literal["release", "review", "hold"]


class Flag(Struct, omit_defaults=True, gc=False):
    code: str
    message: str
    action: FlagAction
    analyte: str | None = None
    value: float | None = None
    limit: float | None = None
    rule: str | None = None
    # A promoted model stood in for the rule.
    waived: bool = False
    # No model may stand in for the rule, at this value.
    required: bool = False
    # By the site's policy, the call about an earlier tube of the patient's covers this critical value.
    called_before: bool = False

    @property
    def critical(self) -> bool:
        return self.code.startswith("critical.")

    @property
    def is_of_history(self) -> bool:
        """Whether it depends on the patient's earlier tubes."""
        return self.code.startswith("called.") or self.code.endswith((".delta", ".wrong_patient"))


def strictest(flags: Iterable[Flag]) -> Decision:
    decision: Decision = "release"
    for flag in flags:
        if flag.action == "hold":
            return "hold"
        if flag.action == "review":
            decision = "review"
    return decision
