
-- A fixed window that may follow a calendar, which `calendar_id` stands for. Under a new zone or start day, the next
-- window runs from `next_start` to `next_ends`, and takes over the count of the time that both have in common. As that
-- can happen after a window has ended, one that `is_kept` leaves its count as `last_count`. A key with no window keeps
-- its plan until `plan_until`, for the calls that come without one.

local function calendar_kept_until(state)
  return max(state.plan_until, state.is_kept == 1 and add(state.ends, calendar_memory(state.per)) or 0)
end

local function with_calendars(base)
  local rule = setmetatable({}, { __index = base })

  local function share(state, count)
    local overlap, length = divide(state.ends - state.next_start, 1e6), divide(state.next_ends - state.next_start, 1e6)
    return overlap > 0 and length >= overlap and scale_up(count, overlap, length) or 0
  end

  local function forget_window(state)
    state.is_kept, state.plan_until, state.last_count, state.next_start, state.next_ends = 0, 0, 0, 0, 0
  end

  function rule.advance(state)
    if state.now >= state.ends then
      state.count, state.last_count = 0, max(state.count, state.last_count)
    end
    if state.count == 0 and calendar_kept_until(state) <= state.now then
      forget_window(state)
      state.calendar_id = 0
    end
  end

  -- It waits for the key's numbers, since the window after a moved one follows the calendar that it is opened under.
  function rule.take_over(state)
    if state.count == 0 then
      local count = state.now < state.next_ends and share(state, state.last_count) or 0
      if count > 0 then
        state.count, state.ends, state.floor, state.has_opened = count, state.next_ends, state.record.serial + 1, true
        state.last_count, state.plan_until = 0, 0
      end
      state.next_start, state.next_ends = 0, 0
    end
  end

  function rule.wait(state, cost)
    return (share(state, state.count) > state.limit.limit - cost and state.next_ends or state.ends) - state.now
  end

  function rule.can_reserve(state, delay)
    return state.next_ends == 0 and base.can_reserve(state, delay)
  end

  function rule.charge(state, ...)
    local is_kept = state.limit.calendar or state.now < calendar_kept_until(state)
    base.charge(state, ...)
    state.is_kept, state.plan_until, state.last_count = is_kept and 1 or 0, 0, 0
  end

  function rule.give(state, permits, serial)
    base.give(state, permits, serial)
    state.last_count = max(state.last_count - permits, 0)
  end

  function rule.convert(state, numbers, is_redefined)
    -- A plan's longer window can end sooner, which would renew the shorter one early.
    local soonest = not is_redefined and numbers.per > state.per and state.count > 0 and state.ends or 0
    base.convert(state, numbers)
    forget_window(state)
    state.ends, state.calendar_id = max(state.ends, soonest), numbers.calendar_id
    state.is_kept = numbers.calendar and state.count > 0 and 1 or 0
  end

  function rule.follow_calendar(state, numbers)
    if state.calendar_id ~= numbers.calendar_id then
      local last_count = state.last_count
      forget_window(state)
      state.calendar_id, state.last_count = numbers.calendar_id, last_count
      if state.count + last_count > 0 then
        local start, ends = window_around(numbers.calendar, state.per, state.ends)
        state.is_kept = 1
        if start < state.ends then
          state.next_start, state.next_ends = start, ends
        end
      end
    end
    rule.take_over(state)
  end

  -- After a grant, which may have charged nothing.
  function rule.keep_calendar(state)
    local ends = add(state.now, calendar_memory(state.per))
    if state.limit.has_plan and ends > calendar_kept_until(state) then
      state.plan_until = ends
    end
  end

  return rule
end
