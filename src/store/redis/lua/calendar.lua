
-- Windows that follow a calendar. Within this file, times are seconds. `offsets` is the zone's first offset from UTC,
-- and then each later one after the second from which it holds.

local calendars = on_demand(function()
  local floor = math.floor
  local DAY_SECONDS, MEAN_MONTH, FIRST_MONDAY = 86400, 2629746, 4

  local function read_zone(offsets)
    local zone = { { since = -math.huge, offset = tonumber(match(offsets, "^%-?%d+") or "0") } }
    for since, offset in string.gmatch(offsets, " (%-?%d+) (%-?%d+)") do
      zone[#zone + 1] = { since = tonumber(since), offset = tonumber(offset) }
    end
    return zone
  end

  -- The first instant at which the local time is this or later. A clock can skip midnight, or show it twice.
  local function first_instant_at(zone, time)
    for at, span in ipairs(zone) do
      local instant = time - span.offset
      if at == #zone or instant < zone[at + 1].since then
        return max(instant, span.since)
      end
    end
  end

  -- The days from the epoch to the first of a month, which counts from January 1970. Years start in March here, to
  -- put leap days last.
  local function days_before(index)
    local year, month = floor((index + 1970 * 12 - 2) / 12), (index - 2) % 12
    local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    return year * 365 + leap_days + floor((153 * month + 2) / 5) - 719468
  end

  -- The start and end of the window that holds an instant, in microseconds.
  return function(calendar, per, now)
    local zone, second = read_zone(calendar.offsets), floor(now / 1e6)
    local months, days = calendar.months, max(floor(per / DAY), 1)
    local origin = days % 7 == 0 and FIRST_MONDAY or 0
    local function start(index)
      local day = origin + index * days
      if months > 0 then
        day = min(days_before(index * months) + calendar.day - 1, days_before(index * months + 1) - 1)
      end
      return first_instant_at(zone, day * DAY_SECONDS)
    end
    -- A guess, which the offset and the billing day put off by one or two.
    local index = floor(months > 0 and second / (months * MEAN_MONTH) or (second / DAY_SECONDS - origin) / days)
    for _ = 1, 3 do
      index = start(index) > second and index - 1 or start(index + 1) <= second and index + 1 or index
    end
    return max(start(index), 0) * 1e6, start(index + 1) * 1e6
  end
end)

local function window_around(calendar, per, now)
  if type(calendar) == "table" then
    return calendars()(calendar, per, now)
  end
  return window_end(now, per) - per, window_end(now, per)
end
