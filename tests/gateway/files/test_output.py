import csv
import io

import pytest

from hemogate.gateway.files import output
from hemogate.pipelines.messages import UnusableInput


def test_a_column_that_a_later_answer_adds_is_empty_in_the_earlier_rows():
    answers = [rb'{"id":"a","note":"two\r\nlines\r\n"}', b'{"risk":{"score":1.5},"id":"=b"}']
    assert output.write_csv(answers, out := io.BytesIO()) == 2
    assert list(csv.reader(io.StringIO(out.getvalue().decode(), newline=""))) == [
        ["id", "note", "risk.score"],
        ["a", "two\r\nlines\r\n", ""],
        ["'=b", "", "1.5"],
    ]


def test_the_answers_before_an_error_are_written():
    def answers():
        yield b"{}"
        raise UnusableInput("line 3 is ambiguous")

    with pytest.raises(UnusableInput):
        output.write_lines(answers(), out := io.BytesIO())
    assert out.getvalue() == b"{}\n"
