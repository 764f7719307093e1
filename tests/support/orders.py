"""A LIS's messages, written for the project, and a bench that takes them as its HL7 listener does."""

import json
from functools import cache

import hl7
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from hemogate.gateway.analyzers.queries import work_finder
from hemogate.gateway.analyzers.received import Received
from hemogate.gateway.analyzers.translation import Translator
from hemogate.gateway.lis.oru import oru
from hemogate.gateway.lis.settings import LisSettings
from hemogate.gateway.store import search, worklist
from hemogate.pipelines.specimens.settings import SpecimenSettings
from tests.support.bench import BARCODE, Bench, Refused
from tests.support.site import NORMAL, START
from tests.support.wire import PROFILES, text

NAME = "Quillfeather^Odalys"
CBC, RETIC = "58410-2^CBC panel^LN", "RETIC^Reticulocytes^L"
WITH_RETIC = NORMAL | {"retic_pct": 1.2, "retic_abs": 56}


def header(kind, version="2.5.1", sender="LIS", sent="20270102075000"):
    return f"MSH|^~\\&|{sender}|LAB|||{sent}||{kind}|1|P|{version}"


def pid(patient="P1", born="19720315", sex="F", name=NAME, authority="NORTH"):
    return f"PID|1||{patient}^^^{authority}^MR||{name}||{born}|{sex}"


def order(
    sample=BARCODE, control="NW", placer="PL1", code=CBC, priority="R", collected="", ward="ICU", sent="20270102075000",
    **patient,
):  # fmt: skip
    return [
        header("ORM^O01", sent=sent),
        pid(**patient),
        f"PV1|1|I|{ward}^4^B",
        f"ORC|{control}|{placer}^LIS|{sample}||||^^^^^{priority}",
        f"OBR|1|{placer}^LIS|{sample}|{code}|||{collected}",
    ]


def adt(event="A08", ward="", former=None, sent="20270102075500", **patient):
    merge = [f"MRG|{former}"] if former else []
    return [header(f"ADT^{event}", sent=sent), f"EVN|{event}", pid(**patient), *merge, f"PV1|1|I|{ward}"]


@cache
def _validate(message):
    parsed = parse_message(message, validation_level=VALIDATION_LEVEL.STRICT)
    assert parsed.validate()
    # hl7apy drops a segment for which it finds no place.
    assert len(parsed.to_er7().strip().split("\r")) == len(message.strip().split("\r"))


def strictly(message):
    """Parse and validate with hl7apy's strict mode, and return the `hl7` library's reading."""
    message = message.decode() if isinstance(message, bytes) else str(message)
    _validate(message)
    return hl7.parse(message)


class Lab(Bench):
    """Its counts name no patient unless they are told to, as those of an analyzer that only reads barcodes."""

    def wire(self, lines):
        now = START.timestamp() + self.clock
        return Translator(PROFILES, None, "lis").translate(Received(text(lines)), now)

    def lis(self, lines):
        """Returns what was published."""
        self.clock += 1
        entries = list(map(self.reader.read, self.wire(lines).deliveries))
        assert entries
        results = self.engine.commit(entries, START.timestamp() + self.clock).results
        if reason := next((entry.reason for entry in entries if entry.reason), None):
            raise Refused(reason)
        return [json.loads(out.payload) for out in results]

    def order(self, sample=BARCODE, *arguments, **fields):
        """Returns what names the newest tube with this id."""
        self.lis(order(sample, *arguments, **fields))
        newest = "SELECT specimen FROM inputs WHERE kind = 'order' ORDER BY seq DESC"
        return {"specimen_id": self.db.execute(newest).fetchone()[0]}

    def run(self, values=NORMAL, hours=0, device="xn-1", **fields):
        return super().run(
            values, hours, device, **{"patient_id": None, "age_years": None, "sex": None} | fields
        )

    def wait(self, hours):
        self.clock += int(3600 * hours)

    def ask(self, lines):
        """A query as the link gets it, with what the store has for it."""
        translation, find = self.wire(lines), work_finder(self.db, SpecimenSettings(), START.tzinfo)
        return translation._replace(found=find(translation.message, "xn-1", START.timestamp() + self.clock))

    def tests_for(self, sample=BARCODE):
        ((_, work),) = self.ask(["H|\\^&", f"Q|1|^{sample}||ALL", "L|1|N"]).found
        return work and work.tests

    def tubes(self, sample=BARCODE):
        return search.tubes(self.db, search.Search(sample_id=sample), 100)

    def waiting(self):
        now = START.timestamp() + self.clock
        found = worklist.waiting(self.db, None, 100, now=now)
        return [(worklist.queue_of(tube, now), tube.sample_id) for tube in found]

    def messages(self, answer):
        return [strictly(oru(report, "main", LisSettings(), START.tzinfo)) for report in self.reports(answer)]

    def filed(self, answer):
        """Of each message: the status, the patient and the placer numbers."""
        return [
            (
                message["OBR.F25"],
                message["PID.F3"] if "\rPID|" in str(message) else None,
                *(str(obr[2]).partition("^")[0] for obr in message.segments("OBR")),
            )
            for message in self.messages(answer)
        ]
