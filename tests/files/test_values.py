from datetime import UTC, datetime

import pytest

from shortlist_engine.errors import InvalidInput

DAY = datetime(2024, 1, 31, tzinfo=UTC).timestamp()
MOMENT = DAY + 14.5 * 3600


@pytest.fixture
def read(events):
    """The values that cells give in a column of events."""

    def values(role, *cells, separator="\t", **options):
        rows = [("user", "item", "type", role), *(("u", "i", "t", cell) for cell in cells)]
        return [(*row, None)[3] for row in events("\n".join(map(separator.join, rows)), **options)]

    return values


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.234", "1e3", "-.5"], [1.234, 1000, -0.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5", "1,234,567.5"], [1234, 2.5, 1234567.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1 234,50 €", "−2 €", "(5)"], [1234.5, -2, -5]),
        (["1", "NA", "#N/A", ""], [1, None, None, None]),
    ],
)
def test_a_column_shows_how_its_numbers_are_written(read, cells, numbers):
    assert read("value", *cells) == numbers


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"), [("1,234", "\t", 1234, 1.234), ("1.234", ";", 1.234, 1234)]
)
def test_a_number_that_reads_two_ways_is_refused_until_settled(read, cell, separator, point, comma):
    with pytest.raises(InvalidInput, match=r"line 3: .*--decimal"):
        read("value", "7", cell, separator=separator, skip_bad_rows=True)
    assert read("value", cell, separator=separator, decimal="point") == [point]
    assert read("value", cell, separator=separator, decimal="comma") == [comma]


@pytest.mark.parametrize("cell", ["NaN", "inf", "1e999", "about 4", "4,5", "#DIV/0!", "€4"])
def test_a_cell_that_is_no_finite_number_of_its_column_is_a_bad_row(read, cell):
    with pytest.raises(InvalidInput, match="line 4: rating"):
        read("rating", "$1.5", "2.5", cell)


@pytest.mark.parametrize(
    "cell",
    [
        *(f"{int(MOMENT)}{zeros}" for zeros in ("", ".0", "000", "000000", "000000000")),
        *(
            "2024-01-31 14:30",
            "2024-01-31T14:30:00Z",
            "2024-01-31T15:30:00.000+01:00",
            "2024/1/31 14:30:00 UTC",
        ),
        *("31.01.2024 14:30", "1/31/2024 2:30 PM", "Wed, 31 Jan 2024 09:30:00 -0500", "20240131143000"),
        *("January 31st, 2024 at 2:30 p.m.", "31-Jan-24 14:30"),
    ],
)
def test_a_time_is_understood_however_it_is_written(read, cell):
    assert read("time", cell) == [MOMENT]


def test_midnight_and_noon_are_told_apart(read):
    assert read("time", "2024-01-31 12:00 AM", "2024-01-31 12:00 PM", "2024-01-31") == [DAY, DAY + 43200, DAY]


def test_repeated_and_missing_times_stay_with_their_rows(read):
    cells = ["2024-01-31"] * 2 + ["", "NA", "2024-01-31 14:30", "2024-01-31"]
    assert read("time", *cells) == [DAY, DAY, None, None, MOMENT, DAY]


def test_one_telling_date_settles_the_column(read):
    assert read("time", "01/02/2024", "31/01/2024") == [DAY + 86400, DAY]


def test_a_date_that_reads_two_ways_is_refused_until_settled(read):
    with pytest.raises(InvalidInput, match=r"line 4: time '01/02/2024' .* --dates dmy or --dates mdy"):
        read("time", "01/01/2024", "01/01/2024", "01/02/2024", skip_bad_rows=True)
    assert read("time", "01/02/2024", dates="dmy") == read("time", "02/01/2024", dates="mdy") == [DAY + 86400]


def test_a_spreadsheets_day_count_is_refused_until_settled(read):
    with pytest.raises(InvalidInput, match="--dates excel"):
        read("time", "45322.5")
    assert read("time", "45322.5", dates="excel") == [DAY + 43200]
    assert read("time", "45322.5", dates="seconds") == [45322.5]


@pytest.mark.parametrize("cell", ["soon", "2024-02-30", "2024-01-31 25:00", "2024-01-31 10:00 EST", "1e300"])
def test_a_cell_that_is_no_time_is_a_bad_row(read, cell):
    with pytest.raises(InvalidInput, match="line 3: time"):
        read("time", "2024-01-31", cell)


def test_a_date_and_a_clock_time_in_two_columns_are_joined(events):
    assert events("Date,Time,User,Item\n31/01/2024,14:30,u,i\n") == [("u", "i", MOMENT)]
