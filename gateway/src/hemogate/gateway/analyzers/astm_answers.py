"""The records that answer an ASTM host query, filled into the profile's patterns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from hemogate.gateway.analyzers.profile import Profile
from hemogate.gateway.analyzers.queries import QueriedSample, QueriedWork, Work, local_time
from hemogate.gateway.analyzers.records import WireMessage

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def astm_answer(message: WireMessage, profile: Profile, found: QueriedWork, now: datetime) -> list[bytes]:
    """In the sender's own delimiters and character set."""
    marks, layout = message.delimiters, profile.astm
    common = {"now": f"{now:%Y%m%d%H%M%S}", "sample": message.as_sent("Q-3")[:200]}
    declared = marks.repeat + marks.component + marks.escape
    version = message.as_sent("H-13")[:200] or "LIS2-A2"
    lines = [marks.field.join(["H", declared, "", "", "hemogate", *[""] * 6, "P", version, common["now"]])]
    if not any(work for _, work in found):
        lines += _filled(message, layout.no_orders, common)
    else:
        number = 0
        for asked, work in found:
            # A tube with no order has its records too, where the analyzer expects them.
            patterns = layout.order if work else layout.no_orders[:-1]
            fields = (
                common
                | {"sample": asked.field}
                | (_order_fields(message, profile, asked, work, now) if work else {})
            )
            for line in _filled(message, patterns, fields):
                record = line.split(marks.field)
                if record[0] == "P":
                    record[1:2] = [str(number := number + 1)]
                lines.append(marks.field.join(record))
        lines.append(marks.field.join(("L", "1", "N")))
    return [line.encode(message.encoding, "replace") for line in lines]


def _filled(message: WireMessage, patterns: Sequence[str], fields: Mapping[str, str]) -> Iterator[str]:
    marks = message.delimiters
    own_marks = str.maketrans("|^", marks.field + marks.component)
    for pattern in patterns:
        yield _PLACEHOLDER.sub(lambda blank: fields.get(blank[1], blank[0]), pattern.translate(own_marks))


def _order_fields(
    message: WireMessage, profile: Profile, asked: QueriedSample, work: Work, now: datetime
) -> dict[str, str]:
    marks, tube, order = message.delimiters, work.tube, work.order
    family, given = (*(order.patient_name or ()), "", "")[:2]
    collected = local_time(order.collected_at, now)
    texts = {
        "sample_id": asked.sample_id,
        "patient_id": tube.patient_id or "",
        "family_name": family,
        "given_name": given,
        "birth_date": f"{tube.birth_date:%Y%m%d}" if tube.birth_date else "",
        "sex": tube.sex or "U",
        "ward": order.ward or "",
        "priority": "S" if order.urgent else "R",
        "collected_at": f"{collected:%Y%m%d%H%M%S}" if collected else "",
    }
    codes = ({"code": marks.escaped(code)} for code in work.codes(profile.order_codes))
    tests = (next(_filled(message, [profile.astm.ordered_test], code)) for code in codes)
    return {name: marks.escaped(text) for name, text in texts.items()} | {"tests": marks.repeat.join(tests)}
