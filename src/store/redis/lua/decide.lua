
-- The calls that read every limit. `mask` is empty, or has a 0 for each limit to leave out and a 1 for the others.
-- A cost of -1 passes a limit by.

local function open(mask, is_deciding)
  if mask == "" and open_quickly(is_deciding) then
    return QUICK_STATES, QUICK_RECORDS
  end
  return matching().open(mask, is_deciding)
end

local function save(records)
  for at = 1, #records do
    local record = records[at]
    if record.is_changed then
      record.save(record)
    end
  end
end

-- Notes a change to these records, and returns its serial: the time, or just above their last serials.
local function stamp(records)
  local serial = NOW
  for at = 1, #records do
    local last = records[at].serial
    serial = last < serial and serial or last + 1
  end
  for at = 1, #records do
    local record = records[at]
    record.serial, record.is_changed = serial, true
  end
  return serial
end

-- The permits that a state has left within its ration, the time until it can admit a cost, and whether a pause
-- is part of that.
local function standing(state, cost)
  local remaining, wait = state.rule.remaining(state), 0
  cost = cost == 0 and 1 or cost
  if cost > remaining then
    wait = cost > (state.limit.burst or state.limit.limit) and MAX or state.rule.wait(state, cost)
  end
  if not state.has_extra then
    return remaining, wait, false
  end
  local paused_until = max(state.paused_until, cost > state.ration and state.ration_until or 0)
  remaining = state.ration_until > state.now and min(remaining, state.ration) or remaining
  return remaining, max(wait, paused_until - state.now), paused_until > state.now
end

local function readings(grant, delay, states, costs)
  local paused = name_pause()
  local reply = grant == NOW and delay + paused == 0 and GRANTED_NOW or format("[%d,%d,%d", grant, paused, delay)
  for at = 1, #states do
    local state = states[at]
    if state then
      local remaining, wait, is_paused = standing(state, costs and costs[at] or -1)
      state.fresh_in = state.rule.fresh_in(state)
      if wait == 0 then
        reply = format("%s,%d,%d,0,0", reply, remaining, state.fresh_in)
      else
        reply = format("%s,%d,%d,%d,%d", reply, remaining, state.fresh_in, min(wait, MAX), is_paused and 1 or 0)
      end
    else
      reply = reply .. ",0,0,0,0"
    end
  end
  return reply .. "]"
end

local function can_reserve(states, costs, delay)
  for at = 1, #states do
    local state, cost = states[at], costs[at]
    if state then
      local rule, now = state.rule, state.now
      local is_held_up = state.paused_until > now or (cost >= 0 and (state.ration_until > now or rule.holds))
      if is_held_up or (cost > 0 and rule.can_reserve and not rule.can_reserve(state, delay)) then
        return false
      end
    end
  end
  return true
end

local function decide(states, records, costs, within)
  local delay = 0
  for at = 1, #states do
    if states[at] then
      local _, wait = standing(states[at], costs[at])
      delay = wait > delay and wait or delay
    end
  end
  if name_pause() > 0 or (delay > 0 and not (delay <= within and can_reserve(states, costs, delay))) then
    return readings(0, 0, states, costs)
  end
  local serial = stamp(records)
  for at = 1, #states do
    local state, cost = states[at], costs[at]
    if state and cost > 0 then
      if state.ration > 0 then
        state.ration = max(state.ration - cost, 0)
      end
      state.rule.charge(state, cost, serial, delay)
    end
  end
  return readings(serial, delay, states, costs)
end

function CALLS.decide(mask, costs, within)
  local states, records = open(mask, true)
  local reply = decide(states, records, costs, within or 0)
  save(records)
  return reply
end

-- Usage that is converted is saved, so that a hint holds for the retry. The charge is thrown away.
function CALLS.peek(mask, costs)
  local states, records = open(mask, false)
  for at = 1, #records do
    if records[at].is_changed then
      save(records)
      states, records = open(mask, false)
      break
    end
  end
  return decide(states, records, costs, 0)
end

function CALLS.statistics(mask, costs)
  return readings(0, 0, (open(mask)), costs)
end
