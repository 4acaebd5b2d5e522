
-- A window or a log whose period changes with a key's plan. A short period forgets sooner, so the key remembers
-- `long_used` permits of the longer `long_per` until `long_until`. `is_outlasted` says that it has since been charged
-- under such a period again.

local function with_periods(base)
  local rule = setmetatable({}, { __index = base })

  local function is_bound(state)
    return state.long_used > 0 and state.per >= state.long_per
  end

  local function long_room(state)
    return max(state.limit.limit - state.long_used, 0)
  end

  function rule.advance(state)
    base.advance(state)
    if state.long_until <= state.now then
      state.long_per, state.long_used, state.long_until, state.is_outlasted = 0, 0, 0, 0
    end
  end

  function rule.used(state)
    return max(base.used(state), is_bound(state) and state.long_used or 0)
  end

  function rule.remaining(state)
    return min(base.remaining(state), is_bound(state) and long_room(state) or MAX)
  end

  function rule.fresh_in(state)
    return max(base.fresh_in(state), is_bound(state) and state.long_until - state.now or 0)
  end

  function rule.wait(state, cost)
    local wait = cost > base.remaining(state) and base.wait(state, cost) or 0
    return max(wait, is_bound(state) and cost > long_room(state) and state.long_until - state.now or 0)
  end

  function rule.can_reserve(state, delay)
    return state.long_until == 0 and (not base.can_reserve or base.can_reserve(state, delay))
  end

  local function charging(charge)
    return charge and function(state, permits, ...)
      charge(state, permits, ...)
      if state.long_until > 0 then
        state.long_used = add(state.long_used, permits)
        state.is_outlasted = state.per >= state.long_per and 1 or state.is_outlasted
      end
    end
  end
  rule.charge, rule.debit = charging(base.charge), charging(base.debit)

  function rule.give(state, permits, serial)
    base.give(state, permits, serial)
    state.long_used = max(state.long_used - permits, 0)
  end

  function rule.refund(state, permits, grant)
    local used = base.used(state)
    base.refund(state, permits, grant)
    state.long_used = max(state.long_used - (used - base.used(state)), 0)
  end

  -- Before a change to a shorter period.
  function rule.leave_period(state)
    local per, used, known = state.per, rule.used(state), state.long_per
    if per > known and (known > 0 or used > 0) or (per == known and state.is_outlasted == 1) then
      state.long_until = max(state.long_until, add(state.now, rule.fresh_in(state)))
      state.long_per, state.long_used, state.is_outlasted = per, max(state.long_used, used), 0
    end
  end

  return rule
end

-- A fixed window that may follow a calendar. Under a new zone or start day, the next window runs from `next_start` to
-- `next_ends`, and takes over the count of the time that both have in common. As that can happen after a window has
-- ended, one that `is_kept` leaves its count as `last_count`.
local function with_calendars(base)
  local rule = setmetatable({}, { __index = base })

  local function share(state, count)
    local overlap, length = divide(state.ends - state.next_start, 1e6), divide(state.next_ends - state.next_start, 1e6)
    return overlap > 0 and length >= overlap and scale(count, overlap, length) or 0
  end

  function rule.advance(state)
    if state.now >= state.ends then
      local count = max(state.count, state.last_count)
      if state.now < state.next_ends and share(state, count) > 0 then
        state.count, state.last_count, state.has_opened = share(state, count), 0, true
        state.ends, state.floor = state.next_ends, state.record.serial + 1
      else
        state.is_kept = state.now - state.ends < calendar_memory(state.per) and state.is_kept or 0
        state.count, state.last_count = 0, count * state.is_kept
      end
      state.next_start, state.next_ends = 0, 0
    end
  end

  function rule.fresh_in(state)
    return share(state, state.count) > 0 and state.next_ends - state.now or base.fresh_in(state)
  end

  function rule.wait(state, cost)
    return (share(state, state.count) > state.limit.limit - cost and state.next_ends or state.ends) - state.now
  end

  function rule.can_reserve(state, delay)
    return state.next_ends == 0 and base.can_reserve(state, delay)
  end

  function rule.charge(state, ...)
    if state.count == 0 then
      state.next_start, state.next_ends = 0, 0
    end
    base.charge(state, ...)
    state.last_count, state.is_kept = 0, state.limit.calendar and 1 or state.is_kept
  end

  function rule.give(state, permits, serial)
    base.give(state, permits, serial)
    state.last_count = max(state.last_count - permits, 0)
  end

  function rule.convert(state, numbers)
    base.convert(state, numbers)
    state.is_kept, state.last_count = 0, 0
  end

  function rule.follow_calendar(state, calendar)
    state.is_kept, state.next_start, state.next_ends = calendar and state.count > 0 and 1 or state.is_kept, 0, 0
    if state.is_kept == 1 and state.count + state.last_count > 0 then
      local start, ends = window_around(calendar, state.per, state.ends)
      if start < state.ends then
        state.next_start, state.next_ends = start, ends
        rule.advance(state)
      end
    end
  end

  return rule
end
