
-- The sliding counter, whose stored states have the label "weighted".
RULES["weighted"] = on_demand(function()
  local rule = { numbers = 5 }

  local function weight(state)
    return state.previous == 0 and 0 or (scale(state.previous, min(state.ends - state.now, state.per), state.per))
  end

  -- The time until the weighted count is down to `most`.
  local function down_to(state, most)
    local fading, room, ends_in = state.previous, most - state.count, state.ends - state.now
    if room < 0 then
      fading, room, ends_in = state.count, most, ends_in + state.per
    end
    local wait = fading <= room and 0 or ends_in - (scale_up(room + 1, state.per, fading) - 1)
    return wait > 0 and wait or 0
  end

  function rule.read(state, text, position)
    local label, size
    label, state.id, size, state.at, state.ends, state.count, state.floor, state.previous, state.previous_floor,
      position = unpack_from(state.layout, text, position)
    local highest = max(state.at, state.ends, state.count, state.floor, state.previous, state.previous_floor)
    return label, size, position, highest <= MAX
  end

  function rule.write(state, size)
    return pack(state.layout, state.label, state.id, size, state.now, state.ends, state.count, state.floor,
      state.previous, state.previous_floor)
  end

  function rule.clear(state)
    state.ends, state.count, state.floor, state.previous, state.previous_floor =
      window_end(state.now, state.per), 0, 0, 0, 0
  end

  function rule.advance(state)
    local now = state.now
    if now >= state.ends then
      state.previous = now - state.ends < state.per and state.count or 0
      state.previous_floor, state.count, state.ends = state.floor, 0, window_end(now, state.per)
    end
  end

  function rule.used(state)
    return add(state.count, weight(state))
  end

  function rule.remaining(state)
    local room = state.limit.limit - state.count - weight(state)
    return room > 0 and room or 0
  end

  function rule.fresh_in(state)
    return down_to(state, 0)
  end

  function rule.wait(state, cost)
    return down_to(state, state.limit.limit - cost)
  end

  function rule.can_reserve(state, delay)
    return state.now + delay < state.ends
  end

  function rule.charge(state, cost, serial)
    if state.count == 0 then
      state.floor = serial
    end
    state.count = add(state.count, cost)
  end

  function rule.give(state, permits, serial)
    local from_previous = scale_up(max(permits - state.count, 0), state.per, state.ends - state.now)
    state.count, state.previous = max(state.count - permits, 0), max(state.previous - from_previous, 0)
    state.floor, state.previous_floor = serial, serial
  end

  function rule.refund(state, permits, grant)
    if state.count > 0 and grant >= state.floor then
      state.count = max(state.count - permits, 0)
    elseif grant >= state.previous_floor then
      state.previous = max(state.previous - permits, 0)
    end
  end

  function rule.absorb(state, other)
    state.floor = joint_floor(state.count, state.floor, other.count, other.floor)
    state.previous_floor = joint_floor(state.previous, state.previous_floor, other.previous, other.previous_floor)
    state.count, state.previous = add(state.count, other.count), add(state.previous, other.previous)
  end

  -- The new windows lie elsewhere, so all that still counts goes into the current one.
  function rule.convert(state, limit)
    state.floor = state.count > 0 and state.floor or state.record.serial + 1
    state.count, state.previous, state.ends = add(state.count, weight(state)), 0, window_end(state.now, limit.per)
  end

  return rule
end)
