"""Parsing cells as numbers, dates and labels."""

import math
from datetime import UTC, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockstep.errors import BadInput
from lockstep.models.encoding import numeric_values
from lockstep.tables.columns.cells import Cells
from lockstep.tables.columns.column import Notation, parse_column
from lockstep.tables.columns.labels import canonical_spellings

NAN = math.nan


def parse(kind, text, default=None, missing=(), **notation):
    cells = Cells(pd.Series(text, name="x"), missing)
    return cells.by_row(parse_column(cells, kind, Notation(**notation), default).values).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "1\u00a0234,5", ",5"], [1234.5, 1234, 1234.5, 0.5]),
        (["1'234.5", "1.5e3", "+2", ".5", "3."], [1234.5, 1500, 2, 0.5, 3]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1,234E+02"], [123.4]),
        (["(12)", "12-", "\u221212", "-$12", "($12)", "\uff11\uff12"], [*[-12] * 5, 12]),
        (["12 kg", "3kg", "7 g"], [12, 3, NAN]),
        (["1 year", "19 years", "2"], [1, 19, 2]),
        (["10k", "20k", "5"], [10, 20, NAN]),
        (["2 days 06:00:00", "1 day, 0:30:00"], [54, 24.5]),
        (["30:30", "1234:15", "-3:30"], [30.5, 1234.25, -3.5]),
        (["-1 days +21:00:00", "-1 day, 21:00:00", "1.06:30:00"], [-3, -3, 30.5]),
        (["P1DT6H30M0S", "PT30H30M", "-PT3H", "P2D"], [30.5, 30.5, -3, 48]),
        (["06:00:00", "1 day 06:00:00", "2 days"], [6, 30, 48]),
        (["500", "20", "10k"], [500, 20, NAN]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["18:30", "6:30 pm", "12:15 AM", "23:00:36"], [18.5, 18.5, 0.25, 23.01]),
        (["1", "", " ", "?", "n/a", "NULL", "#DIV/0!", "-", "1-2", "1,2,3"], [1, *[NAN] * 9]),
        ([1.234, "2,5", None], [1.234, 2.5, NAN]),
    ],
)
def test_numbers(text, expected):
    assert parse("number", text) == pytest.approx(expected, nan_ok=True)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1), st.booleans())
def test_numbers_round_trip_exactly(numbers, with_comma):
    numbers = [*numbers, 0.5]
    text = [repr(item).replace(".", "," if with_comma else ".") for item in numbers]
    assert parse("number", text, separator=";") == numbers


def test_a_marker_matches_however_its_number_is_written():
    result = parse("number", ["-200", "-200,0", "2,5", "n.d."], missing=["-200", "N.D."])
    assert result == pytest.approx([NAN, NAN, 2.5, NAN], nan_ok=True)


def test_an_ambiguous_number_is_resolved_by_the_table_or_rejected():
    assert parse("number", ["1,234", "987"], separator=",") == [1234, 987]
    assert parse("number", ["1.234", "987"], separator="\t") == [1.234, 987]
    assert parse("number", ["1.234", "987"], ",", separator=";") == [1234, 987]
    assert parse("number", ["1,234"], separator=";", decimal=",") == [1.234]
    with pytest.raises(BadInput, match="thousands or a decimal"):
        parse("number", ["930", "948", "955", "972", "987", "1,046"], ",", separator=";")
    for cell in ("1.234", "1,234"):
        with pytest.raises(BadInput, match=rf'"{cell}" in row 1, .*dataset.decimal=point'):
            parse("number", ["987", cell], separator=";")


@pytest.mark.parametrize(
    "text",
    [
        ["2024-02-01", "2024-01-31"],
        ["2024/2/1", "2024/01/31"],
        ["01/02/2024", "31/01/2024"],
        ["2/1/24", "1/31/24"],
        ["01.02.2024", "2024-01-31"],
        ["1 Feb 2024", "January 31st, 2024"],
        ["01-Feb-24", "Wed, 31 Jan 2024"],
        ["2024-02-01T05:30:00+05:30", "2024-01-31 00:00Z"],
        ["2/1/2024 12:00 AM", "1/31/2024 0:00"],
        ["01Feb2024", "2024年1月31日"],
        ["2024/02/01 12:00:00 AM EST", "2024/01/31 2:00:00 AM GMT+2"],
        ["45323", "45322.0"],
        [datetime(2024, 2, 1), pd.Timestamp("2024-01-31")],
    ],
)
def test_dates(text):
    expected = [datetime(2024, *day, tzinfo=UTC).timestamp() for day in ((2, 1), (1, 31))]
    assert parse("date", text) == expected


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(BadInput, match=r'"01/02/2024".*dataset.dates=day_first'):
        parse("date", ["01/02/2024", "03/04/2024"])
    with pytest.raises(BadInput, match='both "31/01/2024" and "01/31/2024"'):
        parse("date", ["31/01/2024", "01/31/2024", "03/04/2024"])
    with pytest.raises(BadInput, match="year_first"):
        parse("date", ["21-03-01", "21-03-02"])
    short = parse("date", ["21-03-01", "3/14/45"], dates="year_first")
    assert short == parse("date", ["2021-03-01", "1945-03-14"])
    given = parse("date", ["01/02/2024"], dates="month_first")
    assert given == parse("date", ["2024-01-02"])


@pytest.mark.parametrize(
    "years",
    [
        range(1920, 1990),
        range(1925, 2006),
        range(1900, 1946),
        range(1968, 2031),
        range(1995, 2055),
        [*range(2000, 2025), 2040],
        [1950, *range(2000, 2021)],
    ],
)
def test_two_digit_years_get_the_century_that_keeps_them_together(years):
    expected = [datetime(year, 3, 14, tzinfo=UTC).timestamp() for year in years]
    assert parse("date", [f"3/14/{year % 100:02}" for year in years]) == expected


def test_four_digit_years_show_the_century_of_two_digit_ones():
    result = parse("date", ["3/14/1898", "3/14/99", "3/14/02"])
    assert result == [datetime(year, 3, 14, tzinfo=UTC).timestamp() for year in (1898, 1899, 1902)]


def test_minutes_are_not_read_as_hours():
    with pytest.raises(BadInput, match='"58:20" in row 0 and "1:01:40"'):
        parse("number", ["58:20", "1:01:40"])


def test_the_parts_of_a_date():
    seconds = pd.Series(parse("date", ["1969-12-29 18:00", "2024-02-04", ""]))
    parts = {"days": [-2.25, 19757], "month": [12, 2], "weekday": [0, 6], "hour": [18, 0]}
    for part, expected in parts.items():
        assert numeric_values(seconds, part).tolist() == pytest.approx(
            [*expected, NAN], nan_ok=True
        )


def test_spellings_are_merged_except_for_case_in_short_codes():
    counts = {"Male": 9, "male": 8, "MALE.": 1, "1": 5, "1.0": 4, "AA": 50, "Aa": 40, "aA": 1}
    assert list(map(canonical_spellings(counts).get, counts)) == [
        *("Male", "Male", "Male", "1", "1", "AA", "Aa", "AA")
    ]


def test_dates_far_from_today():
    days = [datetime(year, 12, 31, tzinfo=UTC) for year in (1, 1600, 2020, 9999)]
    found = parse("date", [day.date().isoformat() for day in days])
    assert found == [day.timestamp() for day in days]
