"""The `[smear]` settings."""

from pydantic import Field

from hemogate.pipelines.interface import Section


class SmearSettings(Section):
    # The share of released samples that is sent to review at random, from the site's first smear label on.
    audit_rate: float = Field(0.02, ge=0, le=1)
    # Abnormal smears that may be released unseen, as a share of all samples.
    false_negative_ceiling: float = Field(0.05, gt=0, lt=1)
    # Whatever the ceiling allows, aim to find as many abnormal smears as the rules do.
    keep_sensitivity: bool = True
    min_abnormal: int = Field(100, ge=20)
    min_audited: int = Field(300, ge=20)
    # A refit uses this many of the latest labelled samples.
    memory: int = Field(50_000, ge=1000)
    refit_after: int = Field(500, ge=1)
