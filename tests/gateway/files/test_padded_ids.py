"""Ids that a workbook stores as numbers, and displays with leading zeros."""

from io import BytesIO
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

from hemogate.pipelines.messages import UnusableInput

HEADER = ["sample_id", "patient_id", "WBC", "HGB", "PLT"]


@pytest.mark.parametrize(
    ("code", "number", "shown"),
    [
        ("000000", 123, "000123"),
        ("000", 12345, "12345"),
        ("0000;@", 7, "0007"),
        (r'"P"00\-000', 123, "P00-123"),
        ("000-00", 123456, "1234-56"),
        ("000000_ ", 123, "000123"),
        ("000000_);(000000)", 123, "000123"),
        ("#00000", 123, "00123"),
        ("General", 123, "123"),
    ],
)
def test_an_xlsx_gives_the_ids_that_its_csv_gives(files, code, number, shown):
    book, saved = Workbook(), BytesIO()
    sheet = book.create_sheet("Counts")
    for column, (name, value) in enumerate(zip(HEADER, [number, number, 6.1, 14.1, 250], strict=True), 26):
        sheet.cell(3, column, name)
        sheet.cell(4, column, value).number_format = code if name.endswith("id") else "00"
    book.save(saved)
    (message,) = files.messages(saved.getvalue())
    assert (message["sample_id"], message["patient_id"]) == (shown, shown)
    assert [message] == files.messages(",".join(HEADER) + f"\n{shown},{shown},6.1,14.1,250\n")


def test_an_ods_with_such_a_format_is_refused(files):
    with ZipFile(saved := BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", '<a><number:number number:min-integer-digits="6"/></a>')
    with pytest.raises(UnusableInput, match="leading zeros; save it as xlsx"):
        files.messages(saved.getvalue())
