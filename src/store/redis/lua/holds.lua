
-- The rules under which a grant holds permits until it is released or expires. `holds` has them in the order
-- of their expiry, each as " serial:time:permits", and `held` is their sum. A hold expires `lasts` after its
-- time. That is 0 but in version 1, so each keeps the lifetime under which it was granted.

local holding = on_demand(function()
  local HOLD = "^ (%d+):(%d+):(%d+)()"
  local holds = {}

  -- The serial, expiry and permits of the hold that starts at `position`, and where the next one does.
  local function hold_at(state, position)
    local serial, time, permits, after = match(state.holds, HOLD, position)
    local index = state.record.index
    return number(serial, index), number(time, index) + state.lasts, number(permits, index), after
  end

  local function last_expiry(state)
    -- No hold takes more text than this.
    return number(match(sub(state.holds, -52), " %d+:(%d+):%d+$"), state.record.index) + state.lasts
  end

  local function splice(state, from, after, text, change)
    state.holds = sub(state.holds, 1, from - 1) .. text .. sub(state.holds, after)
    state.held, state.has_extra = state.held + change, true
    if state.held < 0 or (state.held == 0) ~= (state.holds == "") then
      fail("damaged", state.record.index)
    end
  end

  function holds.find(state, grant)
    return (string.find(state.holds, format(" %d:", grant), 1, true))
  end

  local function insert(state, permits, serial, expires)
    if state.record.is_version_1 then
      -- There, no time may lie ahead.
      state.lasts = max(state.held > 0 and state.lasts or 0, state.limit.expireAfter or 0, expires - state.now)
    end
    local room, position = min(permits, MAX - state.held), #state.holds + 1
    if state.held > 0 and last_expiry(state) > expires then
      local after, _, other = 1, nil, nil
      repeat
        position = after
        _, other, _, after = hold_at(state, position)
      until other > expires
    end
    if room > 0 then
      splice(state, position, position, format(" %d:%d:%d", serial, max(expires - state.lasts, 0), room), room)
    end
  end

  function holds.add(state, permits, serial)
    insert(state, permits, serial, state.now + state.limit.expireAfter)
  end

  -- Changes how much a grant holds, and returns how much that was, and until when. Down to nothing, it is released.
  function holds.resize(state, grant, change)
    local from = holds.find(state, grant)
    if from then
      local _, expires, permits, after = hold_at(state, from)
      local new = max(permits + min(change, MAX - state.held), 0)
      local text = new > 0 and format(" %d:%d:%d", grant, expires - state.lasts, new) or ""
      splice(state, from, after, text, new - permits)
      return permits, expires
    end
  end

  function holds.renew(state, grant, expire_after)
    local permits, expires = holds.resize(state, grant, -MAX)
    if permits then
      insert(state, permits, grant, max(expires, state.now + expire_after))
    end
  end

  function holds.drop_expired(state, on_expiry)
    local position, dropped = 1, 0
    while position <= #state.holds do
      local serial, expires, permits, after = hold_at(state, position)
      if expires > state.now then
        break
      elseif on_expiry then
        on_expiry(state, permits, expires, serial)
      end
      position, dropped = after, dropped + permits
    end
    if state.has_extra then
      splice(state, 1, position, "", -dropped)
    end
  end

  -- The time until at most `most` permits are held.
  function holds.down_to(state, most)
    local left, position, expires, permits, _ = state.held, 1, nil, nil, nil
    if left <= most then
      return 0
    elseif most == 0 then
      expires = last_expiry(state)
    else
      while left > most do
        _, expires, permits, position = hold_at(state, position)
        left = left - permits
      end
    end
    return expires - state.now
  end

  function holds.absorb(state, other)
    local position = 1
    while position <= #other.holds do
      local serial, expires, permits, after = hold_at(other, position)
      insert(state, permits, serial, expires)
      position = after
    end
  end

  return holds
end)

-- A slot stands for a call whatever that costs, so settling leaves it be.
RULES["slots"] = on_demand(function()
  local holds = holding()
  local function nothing() end
  local rule = { holds = holds, charge = holds.add, absorb = holds.absorb, advance = holds.drop_expired }
  rule.clear, rule.convert, rule.give, rule.refund, rule.debit = nothing, nothing, nothing, nothing, nothing

  function rule.read(state, text, position)
    local label, size
    label, state.id, size, state.at, position = unpack_from(state.layout, text, position)
    return label, size, position, state.at <= MAX
  end

  function rule.write(state, size)
    return pack(state.layout, state.label, state.id, size, state.now)
  end

  function rule.used(state)
    return state.held
  end

  function rule.remaining(state)
    return max(state.limit.limit - state.held, 0)
  end

  function rule.fresh_in(state)
    return holds.down_to(state, 0)
  end

  function rule.wait(state, cost)
    return holds.down_to(state, state.limit.limit - cost)
  end

  function rule.release(state, grant)
    holds.resize(state, grant, -MAX)
  end

  return rule
end)

-- The sliding log that starts a permit's window at its release. An entry has the serial of its grant.
RULES["release-log"] = on_demand(function()
  local holds, log = holding(), logs()
  local rule = log.new_rule()
  rule.holds, rule.charge = holds, holds.add
  -- How far a serial is taken to run ahead of the clock.
  local SERIAL_LEAD = 1e6

  local function start_window(state, permits, from, serial)
    log.push(state, permits, from + state.per, serial)
  end

  local function down_to(state, most)
    if most >= state.held then
      return log.down_to(state, most - state.held)
    end
    return holds.down_to(state, most) + state.per
  end

  function rule.advance(state)
    holds.drop_expired(state, start_window)
    log.advance(state)
  end

  function rule.used(state)
    return add(state.held, log.live(state))
  end

  function rule.remaining(state)
    return max(max(state.limit.limit - state.held, 0) - log.live(state), 0)
  end

  function rule.fresh_in(state)
    return state.held > 0 and down_to(state, 0) or log.fresh_in(state)
  end

  function rule.wait(state, cost)
    return down_to(state, state.limit.limit - cost)
  end

  function rule.refund(state, permits, grant)
    if not holds.resize(state, grant, -permits) then
      -- It was not released before it was granted.
      local index = first_above(state, 1, grant - SERIAL_LEAD + state.per)
      while index <= state.last and select(3, state.entries.get(state, index)) ~= grant do
        index = index + 1
      end
      log.refund_at(state, index, permits, grant)
    end
  end

  function rule.debit(state, permits, serial, grant)
    if not holds.resize(state, grant, permits) then
      start_window(state, permits, state.now, serial)
    end
  end

  function rule.release(state, grant)
    local permits = holds.resize(state, grant, -MAX)
    if permits then
      start_window(state, permits, state.now, grant)
    end
  end

  function rule.absorb(state, other)
    holds.absorb(state, other)
    log.absorb(state, other)
  end

  function rule.convert(state, limit)
    log.reschedule(state, function(expires)
      return max(expires - state.per, 0) + limit.per
    end)
  end

  return rule
end)
