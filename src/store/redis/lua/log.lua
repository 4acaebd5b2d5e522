
-- The sliding log and the segmented window. An entry is an expiry and the running total through that
-- charge, so that every question is a binary search. `before` is the total before the first entry, and `total`
-- that through the last. No entry expires before `oldest`, and no permit after `newest`. Grants before `floor`
-- can no longer be refunded.

local logs = on_demand(function()
  local log = {}

  local function total_before(state, index)
    return index > state.first and state.entries.total(state, index - 1) or state.before
  end

  -- The first entry after which at most `most` permits follow.
  local function last_needed(state, most)
    local low, high = state.first, state.last
    return search(low, high, most > 0 and low or max(high - 1, low), function(index)
      return total_minus(state.total, state.entries.total(state, index)) <= most
    end)
  end

  function log.live(state)
    return total_minus(state.total, state.before)
  end

  function log.find_newest(state)
    state.newest = state.total == state.before and 0 or state.entries.get(state, last_needed(state, 0))
  end

  function log.read(state, text, position)
    local label, size
    label, state.id, size, state.at, state.floor, state.before, state.total, state.oldest, state.newest, state.depth,
      state.first, state.base, state.last, position = unpack_from(state.layout, text, position)
    local highest = max(state.at, state.floor, state.before, state.total, state.oldest, state.newest)
    local is_whole = state.last >= state.first or state.total == state.before
    return label, size, position, highest <= MAX and state.depth < 48 and is_whole
  end

  function log.write(state, size)
    return pack(state.layout, state.label, state.id, size, state.now, state.floor, state.before, state.total,
      state.oldest, state.newest, state.depth, state.first, state.base, state.last)
  end

  function log.clear(state)
    state.floor, state.before, state.total, state.oldest, state.newest = 0, 0, 0, 0, 0
  end

  function log.advance(state)
    if state.oldest <= state.now and state.last >= state.first then
      local index = first_above(state, 1, state.now)
      state.before = total_before(state, index)
      state.oldest = index <= state.last and state.entries.get(state, index) or 0
      state.entries.drop(state, index)
    end
  end

  function log.fresh_in(state)
    return state.total == state.before and 0 or state.newest - state.now
  end

  -- The time until at most `most` permits are left.
  function log.down_to(state, most)
    return log.live(state) <= most and 0 or state.entries.get(state, last_needed(state, most)) - state.now
  end

  -- With `merges`, the charge shares the last entry if both expire together.
  function log.push(state, cost, expires, serial, merges)
    local entries, room = state.entries, MAX - total_minus(state.total, state.before)
    local last_expires, last_total, last_serial = 0, nil, nil
    if state.last >= state.first then
      last_expires, last_total, last_serial = entries.get(state, state.last)
    else
      state.oldest = expires
    end
    cost = cost < room and cost or room
    state.total = total_plus(state.total, cost)
    if merges and last_expires == expires then
      entries.put(state, state.last, expires, total_plus(last_total, cost), last_serial)
    else
      expires = expires > last_expires and expires or last_expires
      entries.push(state, expires, state.total, serial)
    end
    state.newest = cost > 0 and expires or state.newest
  end

  function log.refund_at(state, index, permits, grant)
    if index < state.first or index > state.last or grant < state.floor then
      return
    end
    local entries = state.entries
    permits = min(permits, total_minus(entries.total(state, index), total_before(state, index)))
    entries.lower(state, index, permits)
    state.total = total_minus(state.total, permits)
    while state.last >= state.first and entries.can_pop(state) and total_before(state, state.last) == state.total do
      entries.pop(state)
    end
    log.find_newest(state)
  end

  -- Removes the oldest permits.
  function log.give(state, permits, serial)
    local live = log.live(state)
    local given = min(permits, live)
    state.entries.drop(state, given == live and state.last + 1 or last_needed(state, live - given - 1))
    state.before, state.floor = total_plus(state.before, given), serial
  end

  -- Adds the expiry, permits and serial of each entry to a list.
  local function list_charges(state, charges)
    local before = state.before
    for index = state.first, state.last do
      local total, expires, _, serial = state.entries.total(state, index), state.entries.get(state, index)
      charges[#charges + 1], before = { expires, total_minus(total, before), serial }, total
    end
    return charges
  end

  local function rewrite(state, charges, merges)
    state.entries.drop(state, state.last + 1)
    state.before = state.total
    for _, charge in ipairs(charges) do
      if charge[1] > state.now then
        log.push(state, charge[2], charge[1], charge[3], merges)
      end
    end
  end

  function log.absorb(state, other, merges)
    local is_empty = state.last < state.first
    local charges = list_charges(other, list_charges(state, {}))
    if not is_empty then
      table.sort(charges, function(a, b)
        return a[1] < b[1] or (a[1] == b[1] and a[3] < b[3])
      end)
    end
    state.floor = max(state.floor, other.floor)
    rewrite(state, charges, merges and not is_empty)
  end

  function log.reschedule(state, convert)
    local charges = list_charges(state, {})
    for _, charge in ipairs(charges) do
      charge[1] = convert(charge[1])
    end
    rewrite(state, charges)
  end

  function log.new_rule()
    local rule = { has_entries = true, give = log.give }
    rule.read, rule.write, rule.clear = log.read, log.write, log.clear
    return rule
  end

  return log
end)

RULES["log"] = on_demand(function()
  local log = logs()
  local rule = log.new_rule()
  rule.advance, rule.fresh_in, rule.used = log.advance, log.fresh_in, log.live

  function rule.remaining(state)
    local room = state.limit.limit - total_minus(state.total, state.before)
    return room > 0 and room or 0
  end

  function rule.wait(state, cost)
    return log.down_to(state, state.limit.limit - cost)
  end

  function rule.charge(state, cost, serial, delay)
    log.push(state, cost, segment_start(state.now + delay, 0, state.per, state.segments) + state.per, serial, true)
  end

  function rule.refund(state, permits, grant)
    log.refund_at(state, first_above(state, 3, grant) - 1, permits, grant)
  end

  function rule.absorb(state, other)
    log.absorb(state, other, true)
  end

  function rule.convert(state, limit)
    local per, segments = state.per, state.segments
    log.reschedule(state, function(expires)
      -- Only the segment of a charge is known, so assume that it came as late as it could.
      local start = max(expires - per, 0)
      local latest = segment_start(start, 1, per, segments) - 1
      local charged = start > state.now and latest or min(latest, state.now)
      return segment_start(charged, 0, limit.per, limit.segments) + limit.per
    end)
  end

  return rule
end)
RULES["segmented"] = RULES["log"]
