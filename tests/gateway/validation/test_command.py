"""The command, and its page in Chromium and on paper."""

import json

from tests.support.console import chromium
from tests.support.processes import hemogate

IDS = ["=2+5", "<img src=x onerror=alert(1)>"]
COUNTS = f"sample_id,plt,hgb\n{IDS[0]},12,14\n{IDS[1]},15,14\nTUBE-3,250,14\n"


def validate(folder, config, *arguments, **options):
    (folder / "counts.csv").write_text(COUNTS)
    (folder / "new.toml").write_text(config)
    return hemogate(
        "validate", "--config", "new.toml", "--report", "out.html", *arguments, cwd=folder, **options
    )


def printed(folder):
    """The text of the parts that end on the first sheet of A4, and the page's table cells and images."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 680, "height": 980})
        page.emulate_media(media="print")
        page.goto((folder / "out.html").as_uri())
        sheet = page.evaluate("""[...document.querySelectorAll('main > *')]
            .filter(part => part.getBoundingClientRect().bottom < innerHeight).map(part => part.textContent)""")
        cells = page.evaluate("[...document.querySelectorAll('td')].map(cell => cell.textContent)")
        return " ".join(" ".join(sheet).split()), cells, page.locator("img").count()


def test_planted_mistakes_are_on_the_first_sheet_and_ids_stay_text(tmp_path):
    (tmp_path / "rules.toml").write_text('version = 2\n[rule.27]\naction = "off"')
    done = validate(
        tmp_path,
        '[cbc]\nrules = "rules.toml"\ncritical_low = { plt = 2 }',
        "counts.csv",
        "--json",
        fresh=True,
    )
    found = json.loads(done.stdout)
    assert (
        found["results"],
        found["changed"],
        found["current"]["critical"],
        found["proposed"]["critical"],
    ) == (3, 2, 2, 0)
    assert [each["sample_id"] for each in found["changes"]] == IDS
    sheet, cells, images = printed(tmp_path)
    versions = [f"version {found[side]['version']}" for side in ("current", "proposed")]
    for words in (
        "Check these settings",
        "20 → 2",
        "Rule 27",
        "2 critical results would no longer",
        *versions,
    ):
        assert words in sheet
    assert (set(IDS) <= set(cells), images) == (True, 0)


def test_a_rules_file_that_both_settings_read_is_named(tmp_path):
    (tmp_path / "rules.toml").write_text('version = 2\n[rule.27]\naction = "note"')
    (tmp_path / "old.toml").write_text('[cbc]\nrules = "./rules.toml"')
    new = '[cbc]\nrules = "rules.toml"\ncritical_low = { plt = 25 }'
    done = validate(tmp_path, new, "counts.csv", "--against", "old.toml")
    assert "Not compared: edits to rules.toml, which both read" in done.stdout
    assert (tmp_path / "out.html").stat().st_mode & 0o077 == 0


def test_a_failed_case_gives_status_1_and_says_so_first(tmp_path):
    (tmp_path / "cases.csv").write_text("sample_id,plt,expected_critical\nLOW,15,yes\n")
    done = validate(tmp_path, "[cbc.critical_low]\nplt = 10", "--cases", "cases.csv", status=1)
    assert "NOT VALIDATED: 1 CASE FAILED" in done.stdout
    assert "Not validated: 1 case failed" in (tmp_path / "out.html").read_text()


def test_a_limit_in_another_unit_is_refused_and_replaces_an_earlier_report(tmp_path):
    (tmp_path / "out.html").write_text("Every case passed")
    done = validate(tmp_path, "[cbc.critical_low]\nhgb = 70", "counts.csv", status=1)
    cause = "70 is not a possible HGB in g/dL"
    assert (done.stdout, cause in done.stderr) == ("", True)
    assert cause in (tmp_path / "out.html").read_text()
