"""A labelled count, as the smear model learns from it."""

from msgspec import Struct

from hemogate.pipelines.state import Table


class Example(Struct, array_like=True):
    result_id: str
    sample_id: str
    patient_id: str | None
    at: float
    reviewed_at: float
    variables: dict[str, float]
    # The flags that send it to review under the rules alone.
    codes: list[str]
    # Whether the rules or a model did send it to review.
    flagged: bool
    # The rate of the audit that drew it, or 0.
    audit_rate: float
    abnormal: bool
    findings: list[str]
    simulated: bool = False


# By the tube's id.
PAIRS = Table("smear.examples", Example)
