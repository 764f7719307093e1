"""What the first page must say, beyond the settings' own faults."""

import pytest

from hemogate.gateway.settings import load_settings
from hemogate.gateway.validation import presentation, study
from hemogate.gateway.validation.study import Request, validate
from hemogate.pipelines.messages import UnusableInput
from tests.support.bench import Bench
from tests.support.validation import record_settings, settings

RULE_7 = '[rule.7]\nwhen = [{{ analyte = "plt", below = {} }}]'


@pytest.fixture(autouse=True)
def without_boundary_cases(monkeypatch):
    monkeypatch.setattr(study, "_test_settings", lambda request, found: None)


def parts(level, *arguments, **fields):
    summary = presentation.summary(validate(Request(*arguments, **fields)))
    return " ".join(str((part.paragraphs, part.rows)) for part in summary if part.level == level)


def table(tmp_path, text):
    (file := tmp_path / "counts.csv").write_text(text)
    return file


def test_a_rules_file_that_was_edited_under_both_settings_shows_against_the_gateways(tmp_path):
    running, edited = (settings(RULE_7.format(limit), tmp_path) for limit in (75, 40))
    record_settings(Bench(folder := tmp_path / "data").db, running)
    assert "rule.7.plt.below 75 → 40" in parts("warning", edited, edited, data_dir=folder)
    assert parts("warning", running, edited, data_dir=folder) == ""
    assert parts("good", edited, edited) == ""


def test_a_copy_of_a_folder_of_settings_reads_its_own_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, limit in ((tmp_path, 40), (tmp_path / "old", 75), (tmp_path / "bare", None)):
        folder.mkdir(exist_ok=True)
        (folder / "lab.toml").write_text('[cbc]\nrules = "rules.toml"')
        if limit:
            (folder / "rules.toml").write_text(f"version = 2\n{RULE_7.format(limit)}")
    books = [load_settings(tmp_path / name / "lab.toml").cbc.rules for name in ("", "old", "bare")]
    assert [book.rule["7"].when[0].below for book in books] == [40, 75, 40]


def test_a_lost_critical_value_shows_on_a_count_that_has_another(tmp_path):
    file = table(tmp_path, "sample_id,plt,hgb\nTUBE-1,13,6\n")
    said = parts("warning", settings(), settings(cbc={"critical_low": {"plt": 10}}), file)
    assert "1 count would stay critical, but lose a critical value" in said


def test_a_count_with_another_critical_value_is_listed_with_what_it_gains(tmp_path):
    file = table(tmp_path, "sample_id,plt,hgb\nTUBE-1,25,6\n")
    found = validate(Request(settings(), settings(cbc={"critical_low": {"plt": 30}}), file))
    (listed,) = (part for part in presentation.details(found, None) if "critical values differ" in part.title)
    assert listed.rows[0]["Why"].startswith("Gained: PLT 25")


@pytest.mark.parametrize(
    ("film", "said"), [("", "No count has a smear"), ("no", "Of 1 smear read, none was abnormal")]
)
def test_without_an_abnormal_smear_the_page_says_that_misses_cannot_be_counted(tmp_path, film, said):
    file = table(tmp_path, f"sample_id,plt,film\nTUBE-1,80,{film}\n")
    found = validate(Request(settings(), settings(), file, smear_column="film"))
    assert f"{said}, so missed findings cannot be counted" in str(presentation.summary(found))


def test_a_column_of_smears_gives_the_missed_ones(tmp_path):
    rows = "sample_id;plt;Film positive\nTUBE-1;80;yes\nTUBE-2;85;no\nTUBE-3;90;\nTUBE-4;30;{}\n"
    both = settings(), settings(RULE_7.format(50), tmp_path)
    found = validate(Request(*both, table(tmp_path, rows.format("Abnormal")), smear_column="film positive"))
    assert found.comparison.smears() == {"read": 3, "abnormal": 2, "newly_missed": 1}
    assert "released would go from 0% to 75%" in str(presentation.summary(found))
    with pytest.raises(UnusableInput, match="line 5"):
        validate(Request(*both, table(tmp_path, rows.format("blasts?")), smear_column="Film positive"))
