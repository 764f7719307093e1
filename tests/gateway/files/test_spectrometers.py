"""Spectrometers' own exports, one spectrum a file. The spectra are simulated."""

import csv
import json

import pytest

from hemogate.gateway.files.options import ReadOptions
from hemogate.gateway.files.reader import read_deliveries, read_table
from hemogate.pipelines.messages import UnusableInput
from tests.support.client import Client
from tests.support.processes import hemogate

NM = [700.125, 701.375, 702.625, 703.875]
ABSORBANCE = [1, 2, 1, 0]
OCEAN = """\
Data from line_0001.txt Node

Date: Mon Mar 02 08:05:00 CET 2026
Integration Time (sec): 1.000000E-2
XAxis mode: Wavelengths
>>>>>Begin Spectral Data<<<<<
"""
AVANTES = """
Integration time [ms]:   6.00
Data measured with spectrometer [name]: 1234567U1
Wave   ;Sample   ;Dark     ;Reference;{}
[nm]   ;[counts] ;[counts] ;[counts] ;{}

"""
COUNTS = [f"  {100 + 10 ** (4 - each)}.000;  100.000;10100.000;" for each in ABSORBANCE]


def rows(separator, values=ABSORBANCE, nm=NM):
    return "".join(f"{each}{separator}{value}\n" for each, value in zip(nm, values, strict=True))


def avantes(mode, unit, values):
    return AVANTES.format(mode, unit) + rows(";", [f"{a}{b}" for a, b in zip(COUNTS, values, strict=True)])


FORMS = {
    "ocean": OCEAN + rows("\t") + ">>>>>End Spectral Data<<<<<\n",
    "ocean, decimal commas": OCEAN + rows("\t", [f"{each}.000" for each in ABSORBANCE]).replace(".", ","),
    "avantes absorbance": avantes("Absorbance", "[A.U.]", ABSORBANCE),
    "avantes, decimal commas": avantes("Absorbance", "[A.U.]", ABSORBANCE).replace(".", ","),
    "avantes transmittance": avantes("Transmittance", "[%]", [10, 1, 10, 100]),
    "avantes counts": avantes("Scope", "", [""] * 4),
    "commas": rows(","),
    "spaces": rows("   "),
    "spaces, decimal commas": rows(" ").replace(".", ","),
    "header": "Wavelength (nm),Abs\n" + rows(","),
    "reflectance as a fraction": "nm;Reflectance\n" + rows(";", [0.1, 0.01, 0.1, 1]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_export_gives_the_same_spectrum(files, form):
    (message,) = files.messages(FORMS[form])
    assert (message["wavelengths_nm"], message["absorbance"]) == (NM, ABSORBANCE)
    assert message["measured_at"] == ("2026-03-02T08:05:00" if "ocean" in form else None)
    assert files.scored(FORMS[form])[0]["treatment_id"] == "rows.csv"
    assert files.frame(FORMS[form]).loc[0, list(map(str, NM))].tolist() == ABSORBANCE


def test_wavelengths_may_have_their_thousands_grouped(files):
    (message,) = files.messages(rows(";", nm=["997,5", "998,5", "999,5", "1.000,5"]))
    assert message["wavelengths_nm"] == [997.5, 998.5, 999.5, 1000.5]


def test_a_channel_without_light_or_a_number_is_null(files):
    (message,) = files.messages("nm\t%T\n" + rows("\t", [10, 0, -1, "NaN"]))
    assert message["absorbance"] == [1, None, None, None]


@pytest.mark.parametrize(
    "content",
    [
        "Wavelength,A,B\n" + rows(",", ["1,2"] * 4),
        "Wave;Sample;Dark;Reference\n[nm];[counts];[counts];[counts]\n" + rows(";", ["900;0;0"] * 4),
        (OCEAN + rows("\t", range(12), range(700, 712))) * 2,
        "Absorbance,Wavelength\n" + rows(",", NM, ABSORBANCE),
    ],
    ids=["a column per sample", "counts without a reference", "two spectra", "wavelengths last"],
)
def test_what_is_not_one_spectrum_is_refused(files, content):
    with pytest.raises(UnusableInput, match="row per wavelength"):
        files.messages(content)


def test_ids_that_rise_are_no_wavelengths(files):
    assert files.column("Spectrum study\nid,hgb\n101,13\n102,12\n103,11\n", "hgb") == [13, 12, 11]
    assert len(files.frame("id,wave\n101,1\n102,2\n103,3\n")) == 3


def test_a_folder_has_a_row_for_each_spectrum_and_names_its_other_files(files):
    for name, content in (
        ("b.txt", FORMS["ocean"]),
        ("a.txt", FORMS["commas"]),
        ("c.txt", FORMS["commas"] * 9),
    ):
        files.save(content, name)
    files.save("", "plot.png")
    files.save(OCEAN + rows("\t", range(12), range(700, 712)) * 2, "d.txt")
    options = ReadOptions(note=files.notes.append)
    first, second, refused = read_deliveries(files.folder, options)
    assert [json.loads(each.payload)["treatment_id"] for each in (first, second)] == ["a.txt", "b.txt"]
    assert refused.problem.startswith("d.txt") and files.noted("c.txt, plot.png")
    references = files.save("File name,Hct\nb,41\na.txt,30\n", "references.csv")
    assert read_table(files.folder, ReadOptions(join=references))["hct"].tolist()[:2] == [30, 41]


def test_a_calibration_is_fitted_to_one_folder_and_reads_another(tmp_path):
    nm = range(600, 640, 2)
    hcts = {"train": [20 + n * 0.8 for n in range(40)], "test": [27.3, 44.1]}
    for folder, values in hcts.items():
        (tmp_path / folder).mkdir()
        for n, hct in enumerate(values):
            spectrum = [hct / 40 * (1 + at % 7 / 7) + (n * at % 11) / 1e4 for at in nm]
            (tmp_path / folder / f"{folder}{n}.txt").write_text(OCEAN + rows("\t", spectrum, nm))
    listed = "".join(f"train{n},{hct}\n" for n, hct in enumerate(hcts["train"]))
    (references := tmp_path / "references.csv").write_text("file,hct\n" + listed)
    out = tmp_path / "out.csv"
    assert "--join" in hemogate("fit", "hct", tmp_path / "train", status=1).stderr
    hemogate(
        "fit",
        "hct",
        tmp_path / "train",
        "--join",
        references,
        "--test",
        tmp_path / "test",
        "--predictions",
        out,
    )
    predicted = [float(row["prediction"]) for row in csv.DictReader(out.read_text().splitlines())]
    assert predicted == pytest.approx(hcts["test"], abs=0.3)


def test_a_folder_is_replayed(files, broker):
    (folder := files.folder / "spectra").mkdir()
    (folder / "a.txt").write_text(FORMS["avantes transmittance"])
    with Client(broker.port, "hemogate/main/in/#") as client:
        hemogate("replay", folder, "--broker", broker.url)
        (published,) = client.wait_for(1, "spectrum")
    assert (published["treatment_id"], published["absorbance"]) == ("a.txt", ABSORBANCE)


@pytest.mark.parametrize("above", ["", OCEAN, "nm\tAbsorbance\n"], ids=["bare", "ocean", "named"])
@pytest.mark.parametrize("values", [[20000, 21000, 19000, 18000], [0, 1, 20000, 2], [10, 1, 10, 100]])
def test_counts_and_percent_are_not_taken_for_absorbance(files, above, values):
    with pytest.raises(UnusableInput, match=f"reach {max(values)}, .* raw counts or percent"):
        files.messages(above + rows("\t", values))
