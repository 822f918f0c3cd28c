from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagyard_core.spec import ScheduleSpec, Span
from dagyard_core.ticks import Cron
from dagyard_core.timetables import Window, build, plan

NEW_YORK = ZoneInfo("America/New_York")


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-07", "07T07:30 08T07:30 09T06:30"),
        ("30 1 * * *", "2026-10-31", "31T05:30 01T06:30 02T06:30"),
        ("0 7,9 * * *", "2026-03-07", "07T12:00 07T14:00 08T11:00 08T13:00"),
        ("0 * * * *", "2026-11-01T03:30", "01T04:00 01T05:00 01T06:00 01T07:00"),
        ("0 * * * *", "2026-03-08T05:30", "08T06:00 08T07:00 08T08:00"),
        ("0 2,3 * * *", "2026-03-08", "08T07:00 09T06:00"),
    ],
)
def test_pitfall_1_clock_changes_neither_drop_nor_double_a_run(expression, start, expected):
    cron, tick, found = Cron(expression, NEW_YORK), utc(start), []
    for _ in expected.split():
        found.append(f"{(tick := cron.after(tick)):%dT%H:%M}")
    assert found == expected.split()


CHANGES = [
    ("America/New_York", "2026-03-08T07:00"),
    ("America/New_York", "2026-11-01T06:00"),
    ("Australia/Lord_Howe", "2026-04-04T15:00"),
    ("America/Santiago", "2026-09-06T04:00"),
    ("Asia/Kolkata", "2026-06-01T00:00"),
]


@settings(max_examples=300)
@given(
    st.sampled_from(["0", "30", "*/20", "15,45"]),
    st.sampled_from(["*", "0", "1", "2", "1-3", "*/2", "23"]),
    st.sampled_from(CHANGES),
    st.timedeltas(timedelta(hours=-30), timedelta(hours=30))
    | st.integers(-12, 12).map(lambda n: timedelta(minutes=15 * n)),
)
def test_ticks_are_one_series_whichever_way_it_is_walked(minute, hour, change, offset):
    cron, now = Cron(f"{minute} {hour} * * *", ZoneInfo(change[0])), utc(change[1]) + offset
    last, coming = cron.floor(now), cron.after(now)
    assert last <= now < coming
    assert (cron.after(last), cron.before(coming), cron.ceil(coming)) == (coming, last, coming)


@pytest.mark.parametrize("expression", ["0 25 * * *", "0 0 30 2 *", "every day", ""])
def test_a_cron_that_cannot_fire_is_refused(expression):
    with pytest.raises(ValueError, match="is not a cron expression that can fire"):
        Cron(expression, UTC)


SCHEDULES = [
    ScheduleSpec(kind, **ticks)
    for kind in ("interval", "trigger")
    for ticks in ({"crons": ("@hourly",)}, {"delta": Span(3600)})
]


@given(st.sampled_from(SCHEDULES), st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3)), max_size=20))
def test_catch_up_gives_every_date_once_however_room_appears(spec, steps):
    start = now = utc("2024-01-01")
    last, promised, dates = None, None, []
    for minutes, room in steps:
        now += timedelta(minutes=minutes)
        due, promised = plan(build(spec), Window(start, None, True), last=last, promised=promised, room=room, now=now)
        assert len(due) == room or promised.run_after > now
        assert all(slot.run_after <= now for slot in due)
        dates += [slot.interval.start for slot in due]
        last = due[-1].interval if due else last
    assert dates == [start + timedelta(hours=number) for number in range(len(dates))]


@pytest.mark.parametrize("spec", SCHEDULES)
def test_without_catch_up_an_outage_gives_one_run(spec):
    window, now = Window(utc("2021-01-01"), None, False), utc("2024-01-01T10:20")
    (first,), promised = plan(build(spec), window, last=None, promised=None, room=16, now=now)
    later = now + timedelta(days=3)
    (second,), upcoming = plan(build(spec), window, last=first.interval, promised=promised, room=16, now=later)
    assert later - timedelta(hours=1) < second.run_after <= later < upcoming.run_after


def test_an_event_still_runs_when_the_scheduler_gets_to_it_a_moment_late():
    event = utc("2024-05-01T12:00")
    events, window = build(ScheduleSpec("events", events=(event,))), Window(None, None, False)
    _, promised = plan(events, window, last=None, promised=None, room=1, now=event - timedelta(days=1))
    due, upcoming = plan(events, window, last=None, promised=promised, room=1, now=event + timedelta(milliseconds=3))
    assert ([slot.run_after for slot in due], upcoming) == ([event], None)
