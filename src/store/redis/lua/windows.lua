
-- The rules that count per window. Grants before a window's `floor` are not part of its count.

-- The floor of two counts that are added up.
local function joint_floor(count, floor, other_count, other_floor)
  return count == 0 and other_floor or other_count == 0 and floor or min(floor, other_floor)
end

local function fixed_window(is_from_first_hit)
  local rule = {}

  local function end_of_new_window(state, calendar, per)
    return is_from_first_hit and state.now + per or select(2, window_around(calendar, per, state.now))
  end

  function rule.read(state, text, position)
    local label, size
    label, state.id, size, state.at, state.ends, state.count, state.floor, position =
      unpack_from(state.layout, text, position)
    return label, size, position, max(state.at, state.ends, state.count, state.floor) <= MAX
  end

  function rule.write(state, size)
    return pack(state.layout, state.label, state.id, size, state.now, state.ends, state.count, state.floor)
  end

  function rule.clear(state)
    state.ends, state.count, state.floor = 0, 0, 0
  end

  function rule.advance(state)
    if state.now >= state.ends then
      state.count = 0
    end
  end

  function rule.used(state)
    return state.count
  end

  function rule.remaining(state)
    local room = state.limit.limit - state.count
    return room > 0 and room or 0
  end

  function rule.fresh_in(state)
    return state.count == 0 and 0 or state.ends - state.now
  end

  rule.wait = rule.fresh_in

  function rule.can_reserve(state, delay)
    if state.count > 0 or is_from_first_hit then
      return state.count > 0 and state.now + delay < state.ends
    end
    return state.now + delay < end_of_new_window(state, state.limit.calendar, state.per)
  end

  function rule.charge(state, cost, serial)
    if state.count == 0 then
      state.ends, state.floor = end_of_new_window(state, state.limit.calendar, state.per), serial
    end
    state.count = add(state.count, cost)
  end

  function rule.give(state, permits, serial)
    state.count, state.floor = max(state.count - permits, 0), serial
  end

  function rule.refund(state, permits, grant)
    if grant >= state.floor then
      state.count = max(state.count - permits, 0)
    end
  end

  function rule.absorb(state, other)
    if other.count > 0 then
      state.ends = state.count > 0 and max(state.ends, other.ends) or other.ends
      state.floor = joint_floor(state.count, state.floor, other.count, other.floor)
      state.count = add(state.count, other.count)
    end
  end

  function rule.convert(state, limit)
    local now, from_start = state.now, state.ends - state.per + limit.per
    if not is_from_first_hit then
      state.ends = end_of_new_window(state, limit.calendar, limit.per)
    else
      -- If the shorter window would be over already, recent hits still deserve one.
      state.ends = from_start > now and from_start or min(state.ends, now + limit.per)
    end
  end

  return rule
end

RULES["fixed"] = on_demand(fixed_window)
RULES["first-hit"] = on_demand(function()
  return fixed_window(true)
end)
-- It differs only in that a new `per` leaves its open window alone: see plans.lua.
RULES["counter"] = RULES["first-hit"]
