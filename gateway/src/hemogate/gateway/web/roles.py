"""What a person or a program may do. Every role may read."""

from collections.abc import Iterable
from enum import Enum, StrEnum


class Right(Enum):
    """Each value completes "may"."""

    tubes = "work on the laboratory's tubes"
    referrals = "answer a referred smear"
    screens = "work on jaundice screens"
    analyzers = "suspend or resume an analyzer"
    sample_ids = "see the sample ids in a model's report"
    treatments = "act on a dialysis treatment"
    references = "enter or change a dialysis reference"
    controls = "change what controls are judged by"
    drift = "clear a drift alarm"
    models = "promote or roll back a model"
    settings = "record that settings were validated"
    viewings = "read the log of viewings"


class Role(StrEnum):
    viewer = "viewer"
    technologist = "technologist"
    pathologist = "pathologist"
    nurse = "nurse"
    supervisor = "supervisor"


_OF_THE_LABORATORY = {Right.tubes, Right.screens, Right.analyzers, Right.sample_ids, Right.references}
_RIGHTS = {
    Role.viewer: set(),
    Role.technologist: _OF_THE_LABORATORY,
    Role.pathologist: _OF_THE_LABORATORY | {Right.referrals},
    Role.nurse: {Right.screens, Right.treatments, Right.references},
    Role.supervisor: set(Right),
}


def allows(roles: Iterable[Role], right: Right) -> bool:
    return any(right in _RIGHTS[role] for role in roles)


def who_may(right: Right) -> str:
    """Such as "only a nurse or a supervisor may act on a dialysis treatment"."""
    *others, last = (f"a {role}" for role in Role if right in _RIGHTS[role])
    return f"only {', '.join(others)}{' or ' * bool(others)}{last} may {right.value}"
