"""The answers to an HL7 message: which it asks for, and their text."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from hemogate.gateway.analyzers import hl7_answers
from hemogate.gateway.analyzers.lis_messages import is_from_lis
from hemogate.gateway.analyzers.profile import Profile
from hemogate.gateway.analyzers.queries import Work, is_query
from hemogate.gateway.analyzers.records import HL7_DELIMITERS, Delimiters, Position, WireMessage
from hemogate.gateway.analyzers.segments import NAME_LENGTH, TEXT_LENGTH, Writer, moment
from hemogate.gateway.analyzers.translation import HL7_ANSWERS, HL7_CONNECTION_TEST, HL7_RESULTS, Translation

# 2.3.1 is the first version whose header can name the structure of an answer.
_VERSIONS = ("2.3.1", "2.4", "2.5", "2.5.1", "2.6", "2.7", "2.8", "2.8.1", "2.8.2")
_USUAL_VERSION = "2.5.1"
# For each kind of query: the type of its answer, the MSA code if there is no order, and the versions that have it.
_TO_QUERIES = {
    "ORM": ("ORR^O02", "AR", _VERSIONS[:5]),
    "QRY": ("QCK^Q02", "AA", _VERSIONS[:4]),
    "QBP": ("RSP^K11", "AA", _VERSIONS[1:]),
}
# The event of the ORL that answers each kind of OML.
_TO_ORDERS = {"O21": "O22", "O33": "O34", "O35": "O36"}
# HL7 table 0357.
_UNSUPPORTED = ["200", "Unsupported message type", "HL70357"]
_FAILED = ["207", "Application internal error", "HL70357"]
_UNKNOWN_SENDER = WireMessage(b"MSH|^~\\&|||||||||P|2.5.1")


class _Answer(NamedTuple):
    """`kind` is the type and the event, and `body` the segments after the header."""

    kind: str
    version: str
    body: Iterable[str]


def acknowledgements(translation: Translation, problem: str | None, now: datetime) -> list[bytes]:
    """In the sender's own delimiters and character set. `problem` is why the message was rejected, if it was."""
    message, profile = translation.message, translation.profile
    if message is None or message.protocol != "hl7":
        message = _UNKNOWN_SENDER
    if message.kind in HL7_ANSWERS and problem is None:
        return []
    if problem is None and profile and is_query(message):
        commit = ["CA"] if _asked_for(message)[0] in ("AL", "SU") else []
        work = next((work for _, work in translation.found), None)
        answers = [
            *(_acknowledgement(message, code) for code in commit),
            *_to_query(message, profile, work, now),
        ]
    else:
        answers = [_acknowledgement(message, code, problem) for code in _codes(message, problem)]
    return [
        "".join([_header(message, answer, now, number), *answer.body]).encode(message.encoding, "replace")
        for number, answer in enumerate(answers)
    ]


def _acknowledgement(message: WireMessage, code: str, problem: str | None = None) -> _Answer:
    kind, version = f"ACK^{_event(message)}", _version(message)
    if message.kind == "OML" and code.startswith("A") and _event(message) in _TO_ORDERS:
        kind = f"ORL^{_TO_ORDERS[_event(message)]}"
        version = version if version in _VERSIONS[2:5] else _USUAL_VERSION
    return _Answer(kind, version, _msa_and_err(message, code, problem, version))


def _to_query(message: WireMessage, profile: Profile, work: Work | None, now: datetime) -> list[_Answer]:
    """To a QRY or a QBP, the order follows in a message of its own."""
    (kind, refusal, versions), write = _TO_QUERIES[message.kind], _writer(message.delimiters)
    version = _version(message) if _version(message) in versions else _USUAL_VERSION
    body, status = _msa_and_err(message, "AA" if work else refusal), "OK" if work else "NF"
    if message.kind == "ORM":
        order = hl7_answers.order_response(write, work, profile, now) if work else ()
        return [_Answer(kind, version, [*body, *order])]
    if message.kind == "QRY":
        tag = write.cut(message.text("QRD-4"), 32) or "SR"
        answers = [_Answer(kind, version, body := [*body, write.segment("QAK", {1: tag, 2: status})])]
        if work:
            asked = {1: moment(now, now.tzinfo), 2: "R", 3: "D", 4: tag, 7: write.joined("1", "RD")}
            asked |= {8: write.text(work.tube.sample_id), 9: "OTH", 10: "HM"}
            lines = hl7_answers.display_lines(write, work, profile, now)
            answers.append(_Answer("DSR^Q03", version, [*body, write.segment("QRD", asked), *lines]))
        return answers
    name, tag = _echo(message, "QPD-1", 3), _echo(message, "QPD-2")
    name = name if message.text("QPD-1.1") else "WOS" + name
    body += [
        write.segment("QAK", {1: tag, 2: status, 3: name}),
        write.segment("QPD", {1: name, 2: tag, 3: _echo(message, "QPD-3", 4)}),
    ]
    order = hl7_answers.specimen_order(write, work, profile, now) if work else ()
    return [_Answer(kind, version, body), *([_Answer("OML^O33", _USUAL_VERSION, order)] if work else [])]


def _asked_for(message: WireMessage) -> tuple[str, str]:
    """MSH-15 says when the sender wants to hear of the commit, and MSH-16 when of the outcome."""
    commit, outcome = message.text("MSH-15").upper(), message.text("MSH-16").upper()
    # A sender that leaves one of them empty may be waiting, so it is answered as in the original mode.
    return (commit, outcome) if {commit, outcome} <= {"AL", "NE", "ER", "SU"} else ("NE", "AL")


def _codes(message: WireMessage, problem: str | None) -> list[str]:
    commit, outcome = _asked_for(message)
    on_success, on_error = ("AL", "SU"), ("AL", "ER")
    if problem is None:
        return ["CA"] * (commit in on_success) + ["AA"] * (outcome in on_success)
    letter = "E" if message.kind in HL7_RESULTS or is_from_lis(message) else "R"
    if commit in on_error and (letter == "R" or outcome not in on_error):
        return [f"C{letter}"]
    if outcome not in on_error:
        return []
    # A message that is rejected is stored all the same.
    return ["CA"] * (letter == "E" and commit in on_success) + [f"A{letter}"]


def _version(message: WireMessage) -> str:
    if (sent := message.text("MSH-12.1")) in _VERSIONS:
        return sent
    return _VERSIONS[0] if sent.startswith(("2.1", "2.2", "2.3")) else _USUAL_VERSION


def _event(message: WireMessage) -> str:
    """Some senders leave it out."""
    usual = {"OUL": "R22", "ORM": "O01", "OML": "O21", HL7_CONNECTION_TEST: "N02"}
    return message.event or usual.get(message.kind, "R01")


@lru_cache(maxsize=64)
def _writer(delimiters: Delimiters) -> Writer:
    return Writer(delimiters if delimiters.subcomponent else HL7_DELIMITERS)


def _echo(message: WireMessage, field: str, components: int = 1, first_length: int = TEXT_LENGTH) -> str:
    """A field's components, each cut to the length that HL7 allows."""
    return _rewritten(message.as_sent(field), message.delimiters, components, first_length)


@lru_cache(maxsize=1024)
def _rewritten(sent: str, delimiters: Delimiters, components: int, first_length: int) -> str:
    """Cached, since a sender's header names the same systems in every message."""
    write, lengths = _writer(delimiters), [first_length, *[TEXT_LENGTH] * (components - 1)]
    parts = (delimiters.text([sent], Position("", 0, number, 0)) for number in range(1, components + 1))
    return write.joined(*map(write.cut, parts, lengths))


def _header(message: WireMessage, answer: _Answer, now: datetime, number: int) -> str:
    write, (kind, _, event) = _writer(message.delimiters), answer.kind.partition("^")
    sender, its_site, receiver, own_site = (_echo(message, f"MSH-{n}", 3, NAME_LENGTH) for n in (3, 4, 5, 6))
    fields = {
        3: receiver or "hemogate", 4: own_site, 5: sender, 6: its_site, 7: moment(now, now.tzinfo),
        9: write.joined(kind, write.text(event), kind if kind == "ACK" else f"{kind}_{event}"),
        10: f"{now:%y%m%d%H%M%S%f}{number}", 11: write.text(message.text("MSH-11.1")[:1]) or "P",
        12: answer.version, 18: _echo(message, "MSH-18"),
    }  # fmt: skip
    # An IHE transaction, such as LAB-29, is named in its answer too. The order after a query is one of its own.
    if answer.version >= "2.5" and message.text("MSH-21.2") == "IHE":
        fields[21] = write.joined("LAB-28", "IHE") if kind == "OML" else _echo(message, "MSH-21", 2)
    return write.header(fields | ({15: "NE", 16: "AL"} if kind == "OML" else {}))


def _msa_and_err(message: WireMessage, code: str, problem: str | None = None, version: str = "") -> list[str]:
    """The cause stands in MSA-3 until HL7 2.6, and in an ERR segment from 2.5."""
    write = _writer(message.delimiters)
    msa = {1: code, 2: write.cut(message.text("MSH-10")) or '""'}
    if problem is None or code == "CA":
        return [write.segment("MSA", msa)]
    segments = [write.segment("MSA", msa | ({3: write.cut(problem, 80)} if version < "2.7" else {}))]
    error = {3: write.joined(*_FAILED if code.endswith("E") else _UNSUPPORTED), 4: "E", 8: write.cut(problem)}
    return segments if version < "2.5" else [*segments, write.segment("ERR", error)]
