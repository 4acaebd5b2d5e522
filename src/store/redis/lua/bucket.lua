
-- The token bucket. It owes `owed` permits and `part` / `per` of another.
--
-- A refund must not exceed the least that the bucket has owed since the grant. So each charge leaves a
-- mark of what was owed before it, which replaces the marks that are no lower. Grants before `floor`
-- get nothing back. An entry holds how far its mark lies above the one before, and `top` is the last mark, so
-- a refund need not touch later entries.

local MAX_MARKS = 4096

-- Gives a rule `fresh_in` and `wait`, from the time that it takes so much of the debt to drain.
local function drain_by(rule, time_for)
  function rule.fresh_in(state)
    return time_for(state, state.owed, state.part)
  end

  function rule.wait(state, cost)
    return time_for(state, state.owed - (state.limit.burst - cost), state.part)
  end
end

RULES["bucket"] = on_demand(function()
  local rule = { has_entries = true }
  local get, put = PAGED.get, PAGED.put
  -- In place of an entry's permits: it and those before it are empty, as many as its second number says.
  local EMPTY = MAX + 1

  local function drop_marks_from(state, whole, part)
    while state.last >= state.first and not is_less(state.top, state.top_part, whole, part) do
      local step, step_part = get(state, state.last)
      if step ~= EMPTY then
        state.top, state.top_part = minus(state.top, state.top_part, step, step_part, state.per)
      end
      PAGED.pop(state)
      if state.first > state.base and state.first > 1 then
        PAGED.drop(state, state.first)
      end
    end
  end

  -- The whole, part and serial of each mark, from the first up to this one.
  function PAGED.marks(state, upto)
    local marks, whole, part = {}, 0, 0
    for index = state.first, upto do
      local step, step_part, serial = get(state, index)
      if step ~= EMPTY then
        whole, part = plus(whole, part, step, step_part, state.per)
      end
      marks[#marks + 1] = { whole, part, serial }
    end
    return marks
  end

  function PAGED.mark(state, whole, part, serial)
    if state.last < state.first then
      state.top, state.top_part = 0, 0
    elseif state.top >= whole then
      drop_marks_from(state, whole, part)
    end
    local step, step_part = minus(whole, part, state.top, state.top_part, state.per)
    PAGED.push(state, step, step_part, serial)
    state.top, state.top_part = whole, part
    if state.last - state.first >= MAX_MARKS + PAGE then
      local marks = PAGED.marks(state, state.first + PAGE)
      put(state, state.first + PAGE, spread(marks[PAGE + 1]))
      state.floor = marks[PAGE][3]
      PAGED.drop(state, state.first + PAGE)
    end
  end

  -- Lowers the marks after a grant by at most this much, and returns by how much.
  function PAGED.lower_marks(state, grant, whole, part)
    drop_marks_from(state, state.owed, state.part)
    local from, per = first_above(state, 3, grant), state.per
    if from > state.last then
      return whole, part
    end
    local index, left, left_part = from, whole, part
    while index >= state.first and (left > 0 or left_part > 0) do
      local step, step_part, serial = get(state, index)
      if step == EMPTY then
        index = index - max(step_part, 1)
      else
        local new, new_part = minus(step, step_part, left, left_part, per)
        left, left_part = minus(left, left_part, step, step_part, per)
        put(state, index, new, new_part, serial)
        index = new == 0 and new_part == 0 and index - 1 or index
      end
    end
    if index < from then
      put(state, from, EMPTY, from - index, (select(3, get(state, from))))
    end
    whole, part = minus(whole, part, left, left_part, per)
    state.top, state.top_part = minus(state.top, state.top_part, whole, part, per)
    return whole, part
  end

  local function mark(state, whole, part, serial)
    if whole > 0 or part > 0 then
      return state.entries.mark(state, whole, part, serial)
    elseif state.last > 0 then
      state.entries.drop(state, state.last + 1)
    end
    state.floor = serial
  end

  local function refill_time(state, whole, part)
    if whole < 0 or (whole == 0 and part == 0) then
      return 0
    end
    return state.rate == 0 and MAX or scale_up(whole, state.per, state.rate, part)
  end

  rule.refill_time = refill_time

  function rule.read(state, text, position)
    local label, size
    label, state.id, size, state.at, state.rate, state.floor, state.owed, state.part, state.top, state.top_part,
      state.first, state.base, state.last, position = unpack_from(state.layout, text, position)
    local highest = max(state.at, state.rate, state.floor, state.owed, state.top)
    return label, size, position, highest <= MAX and state.part < state.per and state.top_part < state.per
  end

  function rule.write(state, size)
    return pack(state.layout, state.label, state.id, size, state.now, state.rate, state.floor, state.owed, state.part,
      state.top, state.top_part, state.first, state.base, state.last)
  end

  function rule.clear(state)
    state.rate, state.floor, state.owed, state.part, state.top, state.top_part = state.limit.limit, NOW, 0, 0, 0, 0
  end

  -- The rate to go by after `stored`, and whether what is remembered has changed. Where two definitions take turns, the
  -- slower would spend what refilled at the faster. So a rate that was raised is remembered for a period, and if it
  -- comes back, it holds for all until it has been away for a period.
  function rule.pace(state, stored)
    local rate, now, before = state.member.limit, state.now, state.slow_until
    if before > 0 and before <= now then
      state.slow_rate, state.slow_until, state.slow_holds = 0, 0, 0
    elseif before > 0 and rate <= state.slow_rate then
      state.slow_rate, state.slow_until, state.slow_holds = rate, add(now, state.per), 1
    end
    if state.slow_holds == 1 then
      rate = state.slow_rate
    elseif rate > stored and state.slow_until == 0 then
      state.slow_rate, state.slow_until, state.has_extra = stored, add(now, state.per), true
    end
    return rate, state.slow_until ~= before
  end

  function rule.advance(state)
    local gained, gained_part = scale(state.now - state.at, state.rate, state.per)
    state.owed, state.part = minus(state.owed, state.part, gained, gained_part, state.per)
  end

  function rule.used(state)
    return add(state.owed, state.part > 0 and 1 or 0)
  end

  function rule.remaining(state)
    local room = state.limit.burst - state.owed - (state.part > 0 and 1 or 0)
    return room > 0 and room or 0
  end

  drain_by(rule, refill_time)

  -- For a later turn, the mark is what will be owed by then, so that no refund brings a turn closer to this one.
  function rule.charge(state, cost, serial, delay)
    local whole, part = state.owed, state.part
    if delay > 0 then
      local gained, gained_part = scale(delay, state.rate, state.per)
      if is_less(whole, part, gained, gained_part) then
        state.owed, state.part = gained, gained_part
      end
      whole, part = minus(whole, part, gained, gained_part, state.per)
    end
    mark(state, whole, part, serial)
    state.owed = add(state.owed, cost)
  end

  function rule.give(state, permits)
    state.owed, state.part = minus(state.owed, state.part, permits, 0, state.per)
  end

  function rule.refund(state, permits, grant)
    if grant >= state.floor then
      local whole, part = permits, 0
      if is_less(state.owed, state.part, whole, part) then
        whole, part = state.owed, state.part
      end
      whole, part = state.entries.lower_marks(state, grant, whole, part)
      state.owed, state.part = minus(state.owed, state.part, whole, part, state.per)
    end
  end

  -- Marks that never fall, from one of nothing at the floor to one of the present debt. To make the first
  -- again is to clear the entries.
  local function history(state)
    local marks = state.entries.marks(state, state.last)
    table.insert(marks, 1, { 0, 0, state.floor })
    marks[#marks + 1] = { state.owed, state.part, math.huge }
    for index = #marks - 1, 1, -1 do
      local each, later = marks[index], marks[index + 1]
      if is_less(later[1], later[2], each[1], each[2]) then
        each[1], each[2] = later[1], later[2]
      end
    end
    return marks
  end

  function rule.absorb(state, other)
    local is_fresh = state.owed == 0 and state.part == 0
    local own, others, at, other_at = is_fresh and { { 0, 0, math.huge } } or history(state), history(other), 1, 1
    while true do
      local a, b = own[at], others[other_at]
      local serial, whole, part = min(a[3], b[3]), plus(a[1], a[2], b[1], b[2], state.per)
      if serial == math.huge then
        state.owed, state.part = whole, part
        return
      end
      mark(state, whole, part, serial)
      at, other_at = a[3] == serial and at + 1 or at, b[3] == serial and other_at + 1 or other_at
    end
  end

  function rule.convert(state, limit)
    local marks, per = history(state), state.per
    state.per, state.rate, state.top_part = limit.per, limit.limit, 0
    for index = 1, #marks - 1 do
      -- One that is as high as the debt would be rounded to below it, and hold back a refund.
      if index == 1 or is_less(marks[index][1], marks[index][2], state.owed, state.part) then
        mark(state, marks[index][1], (scale(marks[index][2], limit.per, per)), marks[index][3])
      end
    end
    state.owed, state.part = carry(state.owed, 0, scale_up(state.part, limit.per, per), limit.per)
  end

  return rule
end)
