"""Calendar windows against Python's own arithmetic, in every zone."""

import random
from calendar import monthrange
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import pytest

import paceline
from paceline import InputError, ManualClock, _zones, fixed_window

DAY = 86_400
ZONES = sorted(available_timezones() - {"localtime"})
EPOCH = date(1970, 1, 1)


def start_of(day, zone):
    """The first second whose local date is this day or later."""
    first, second = (int(datetime(day.year, day.month, day.day, tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    # They are in the other order if the clocks skip midnight, and the jump then lies between them.
    skipped = (at for at in range(second, first) if datetime.fromtimestamp(at, zone).date() >= day)
    return next(skipped, first)


def starts_near(today, per, start_day):
    count, unit = per.split()
    if unit == "months":
        this = (today.year - 1970) * 12 + today.month - 1
        months = [divmod(month, 12) for month in range(this, this + 2 * int(count) + 1) if month % int(count) == 0]
        return [date(1970 + y, m + 1, min(start_day, monthrange(1970 + y, m + 1)[1])) for y, m in months]
    days = [today + timedelta(ahead) for ahead in range(16)]
    return [day for day in days if (day.weekday() if count == "7" else (day - EPOCH).days % int(count)) == 0]


def end_of_window(now, zone, per, start_day):
    starts = (start_of(day, zone) for day in starts_near(datetime.fromtimestamp(now, zone).date(), per, start_day))
    return next(start for start in starts if start > now)


def near_a_change(zone, rng):
    """A time up to two days before the zone's offset changes, if it does within a year of a random time."""
    start = rng.randrange(400 * DAY, 24_000 * DAY)
    offset = datetime.fromtimestamp(start, zone).utcoffset()
    days = range(start, start + 366 * DAY, DAY)
    return next((at for at in days if datetime.fromtimestamp(at, zone).utcoffset() != offset), start) - 2 * DAY


def check_windows(name, now, per, start_day, way):
    zone, clock = ZoneInfo(name), ManualClock(start=now)
    numbers = {"per": per, "time_zone": name, "start_day": start_day if "months" in per else None}
    limiter = fixed_window(limit=1, clock=clock, **(numbers if way == "definition" else {"per": per}))
    plan = numbers if way == "plan" else None
    if way == "override":
        limiter.override(numbers)
    for _ in range(4):
        end, case = end_of_window(now, zone, per, start_day), (name, now, per, start_day, way)
        lease = limiter.attempt(plan=plan)
        assert (lease.granted, lease.reset_ms) == (True, (end - now) * 1000), case
        clock.advance(end - now - 1)
        assert limiter.attempt(plan=plan).retry_after == 1, case
        clock.advance(1)
        now = end


def test_days_weeks_and_months_start_where_python_says_in_every_zone():
    rng = random.Random(15)
    assert len(ZONES) > 300
    for name in ZONES:
        for per in ("1 days", rng.choice(["2 days", "7 days"]), rng.choice(["1 months", "1 months", "3 months"])):
            now = near_a_change(ZoneInfo(name), rng)
            # Often the day of the change, or one that some months lack.
            day = rng.choice([datetime.fromtimestamp(now + 2 * DAY, ZoneInfo(name)).day, rng.randint(1, 31), 30, 31])
            check_windows(name, now, per, day, rng.choice(["definition"] * 4 + ["plan"] * 4 + ["override"]))


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("America/Sao_Paulo", date(2018, 11, 4)),  # Midnight is skipped.
        ("America/Havana", date(2023, 11, 5)),  # Midnight comes twice.
        ("America/St_Johns", date(2010, 11, 7)),  # A minute past midnight goes back to the day before.
        ("Pacific/Apia", date(2011, 12, 30)),  # The whole day is skipped.
        ("Australia/Lord_Howe", date(2023, 10, 1)),  # By half an hour.
        ("Pacific/Chatham", date(2023, 9, 24)),  # 45 minutes past the hour.
    ],
)
@pytest.mark.parametrize("per", ["1 days", "1 months"])
@pytest.mark.parametrize("way", ["definition", "plan", "override"])
def test_the_hardest_days(name, day, per, way):
    check_windows(name, ((day - EPOCH).days - 2) * DAY, per, day.day, way)


@pytest.mark.parametrize("name", ["Europe", "Berlin", "localtime", "zone.tab", "right/UTC", "../UTC", "a\0b", "\ud800"])
def test_only_the_name_of_a_zone_is_one(name):
    with pytest.raises(InputError, match="time_zone") as raised:
        fixed_window(limit=1, per="1d", time_zone=name)
    assert raised.value.option == "time_zone"


def test_an_interrupt_while_a_zone_is_read_does_not_make_it_unknown(monkeypatch, clock):
    def interrupt(_):
        raise KeyboardInterrupt

    limiter = fixed_window(limit=1, per="1d", clock=clock)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_zones, "offsets_of", lambda _: interrupt)
        limiter.attempt(plan={"time_zone": "Asia/Tokyo"})
    assert limiter.attempt(plan={"time_zone": "Asia/Tokyo"}).reset_ms == 15 * 3_600_000


def test_a_zone_is_read_with_no_lock_held(monkeypatch, clock):
    limiter, offsets_of = fixed_window(limit=9, per="1d", by="user", clock=clock), _zones.offsets_of
    inner = []

    def reenter(name):
        inner.append(limiter.attempt(key="bob").granted)
        return offsets_of(name)

    monkeypatch.setattr(_zones, "offsets_of", reenter)
    assert paceline.chain([limiter]).attempt(key="ann", plan={"time_zone": "Asia/Tokyo"})
    assert set(inner) == {True}


def test_a_system_without_zones_is_told_what_to_install(run):
    program = """
        import sys, zoneinfo, paceline
        sys.modules["tzdata"] = None
        zoneinfo.reset_tzpath([])
        assert paceline.fixed_window(limit=1, per="1mo", time_zone="UTC").attempt()
        try:
            paceline.fixed_window(limit=1, per="1mo", time_zone="Asia/Tokyo")
        except paceline.InputError as error:
            print(error)
    """
    assert run(program) == "this system has no time zones: pip install tzdata"
