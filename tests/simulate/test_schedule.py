from datetime import UTC, datetime

import pytest

from moorage.api.meta import parse_time
from moorage.simulate.schedule import parse_schedule, parse_zone


def fired(schedule, start, end, zone=UTC):
    times = parse_schedule(schedule, zone).between(parse_time(f"{start}Z"), parse_time(f"{end}Z"))
    return " ".join(datetime.fromtimestamp(time, UTC).strftime("%d.%H:%M") for time in times)


@pytest.mark.parametrize(
    ("schedule", "end", "times"),
    [
        ("*/20 * * * *", "01T01:00", "01.00:20 01.00:40 01.01:00"),
        ("5/25 0 * * *", "01T09:00", "01.00:05 01.00:30 01.00:55"),
        ("0  1-5/2,22 ? * *", "02T00:00", "01.01:00 01.03:00 01.05:00 01.22:00"),
        ("0 9 * JAN sat-sat", "12T00:00", "04.09:00 11.09:00"),
        ("0 0 3 * 0", "13T00:00", "03.00:00 05.00:00 12.00:00"),
        ("0 0 */5 * mon", "14T00:00", "06.00:00 11.00:00 13.00:00"),
        ("0 0 * 2 *", "31T00:00", ""),
        ("@weekly", "06T00:00", "05.00:00"),
        ("@every 1h30m", "01T03:10", "01.01:30 01.03:00"),
    ],
)
def test_from_a_wednesday_midnight(schedule, end, times):
    assert fired(schedule, "2025-01-01T00:00", f"2025-01-{end}") == times


@pytest.mark.parametrize(
    ("start", "end", "times"),
    [
        ("2025-03-29T00:00", "2025-04-01T00:00", "29.01:30 31.00:30"),
        ("2025-10-26T00:00", "2025-10-27T12:00", "26.00:30 26.01:30 27.01:30"),
    ],
)
def test_when_the_clocks_change(start, end, times):
    assert fired("30 2 * * *", start, end, parse_zone("Europe/Berlin")) == times


@pytest.mark.parametrize(
    ("schedule", "fault"),
    [
        ("* * * *", "does not have five fields"),
        ("60 * * * *", '"60" is no minute'),
        ("* 5-1 * * *", '"5-1" is no hour'),
        ("* * */0 * *", r'"\*/0" is no day of the month'),
        ("* * * * 7", '"7" is no day of the week; use 0 to 6'),
        ("* * * june *", '"june" is no month'),
        ("TZ=UTC * * * * *", "spec.timeZone"),
        ("@every day", "is not a duration"),
    ],
)
def test_faults(schedule, fault):
    with pytest.raises(ValueError, match=fault):
        parse_schedule(schedule)


@pytest.mark.parametrize("name", ["Mars/Base", "", "../passwd", "Europe"])
def test_no_such_zone(name):
    with pytest.raises(ValueError, match="is not a time zone"):
        parse_zone(name)
