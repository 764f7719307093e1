"""A site's own profiles."""

import pytest

from hemogate.gateway.analyzers.profile import Profiles
from hemogate.gateway.analyzers.settings import Endpoint
from hemogate.pipelines.messages import UnusableInput
from tests.support.site import NORMAL
from tests.support.wire import answers, astm, edited, text

ACME = """
encoding = "cp1251"
timezone = "Asia/Tokyo"
[astm]
match = [{ "H-5.1" = "ACME.*" }]
sample_id = ["O-4.2"]
control = [{ "O-4.1" = "K" }]
[tests]
hgb = ["Гем"]
[unit_sets]
"" = { hgb = "g/L" }
"""


def test_a_new_analyzer_takes_a_profile_and_no_code(tmp_path):
    (tmp_path / "acme.toml").write_text(ACME, encoding="utf-8-sig")
    lines = edited(astm(sender="Acme 9", HGB=None, Гем=("141", "")), "O|1|0042|", "O|1|9|S^0042")
    data = text([*lines, *edited(lines, "S^0042", "K^1")], "cp1251")
    patient, control = answers(data, profiles=Profiles(tmp_path))
    assert (patient["sample_id"], patient["values"]) == ("0042", NORMAL)
    assert (patient["measured_at"], control["specimen"]) == ("2027-01-02T07:55:00+09:00", "control")


def test_a_file_with_a_shipped_name_mends_that_profile_and_a_variant_waits_to_be_named(tmp_path):
    (tmp_path / "horiba.toml").write_text('[tests]\nhgb = ["HEM"]')
    (tmp_path / "a-variant.toml").write_text('extends = "horiba"\ntimezone = "UTC"')
    lines, profiles = astm(sender="ABX", HGB=None, HEM=("141", "2")), Profiles(tmp_path)
    (by_header,), (by_name,) = answers(lines, None, profiles), answers(lines, "a-variant", profiles)
    assert by_header["values"] == by_name["values"] == NORMAL
    assert (by_header["measured_at"], by_name["measured_at"]) == (
        "2027-01-02T07:55:00",
        "2027-01-02T07:55:00Z",
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[astm]\nsample_id = ['O3']", "not a position"),
        ("[astm]\nsampleid = ['O-3']", "astm.sampleid: unknown key"),
        ("[astm]\nmatch = [{'H-5' = '('}]", "not a regular expression"),
        ("[astm]\nmatch = [{'MSH-3' = 'x'}]", "MSH is not"),
        ("[astm]\ncontrol = [{}]", "at least 1"),
        ("[tests]\nhemoglobin = ['HEM']", "'hemoglobin' is no analyte"),
        ("[unit_sets]\n'1' = { hgb = 'stone' }", "'stone' is no unit"),
        ("[hl7]\nfailed = [{'OBR-25' = 'X'}]", "failed: OBR is not"),
        ("tests = 3", "give a table"),
        ("encoding = 'utf-16'", "not a character set"),
        ("timezone = 'Mars'", "timezone"),
        ("extends = 'mine'", "no other profile"),
        ("[astm", "mine.toml"),
    ],
)
def test_a_faulty_profile_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(UnusableInput, match=cause):
        Profiles(tmp_path)


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("hl7://0.0.0.0:2575/xn-1?profile=sysmex", ("hl7", "listen", "0.0.0.0", 2575, "xn-1", "sysmex")),
        ("astm+connect://[::1]:4001/h500/", ("astm", "connect", "::1", 4001, "h500", None)),
        (
            "astm+serial:///dev/ttyS0?baud=38400&format=7e2",
            ("astm", "serial", "/dev/ttyS0", 38400, "ttyS0", None, "7E2"),
        ),
    ],
)
def test_an_endpoint_is_read_from_its_url(url, meant):
    assert Endpoint.parse(url) == Endpoint(*meant)


@pytest.mark.parametrize(
    "url",
    ["hl7://h/dev", "hl7://h:1", "mllp://h:1/d", "hl7://h:1/a/b", "hl7://h:1/a+b", "hl7://h:1/d?profil=x"],
)
def test_a_faulty_url_is_refused(url):
    with pytest.raises(UnusableInput, match="://h"):
        Endpoint.parse(url)
