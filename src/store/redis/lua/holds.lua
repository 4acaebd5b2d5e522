-- The rules under which a grant holds permits until it is released or expires. Holds follow the
-- header, oldest first, each as " serial:since:permits"; `held` is their sum.

local function new_holds()
  local HOLD = "^ (%d+):(%d+):(%d+)()"
  local holds = {}

  -- The hold that starts at `position`, and where the next one does.
  local function hold_at(record, position)
    local serial, since, permits, after = match(record.holds, HOLD, position)
    local at = record.key_index
    return number(serial, at), number(since, at), number(permits, at), after
  end

  local function newest_since(record)
    -- No hold takes more text than this.
    return number(match(string.sub(record.holds, -52), " %d+:(%d+):%d+$"), record.key_index)
  end

  local function splice(record, from, after, text, change)
    record.holds = string.sub(record.holds, 1, from - 1) .. text .. string.sub(record.holds, after)
    record.held = record.held + change
    if record.held < 0 or (record.held == 0) ~= (record.holds == "") then
      fail("damaged", record.key_index)
    end
  end

  function holds.find(record, grant)
    return (string.find(record.holds, format(" %d:", grant), 1, true))
  end

  function holds.add(record, permits, serial)
    local room, after = min(permits, MAX - record.held), #record.holds + 1
    if room > 0 then
      splice(record, after, after, format(" %d:%d:%d", serial, record.now, room), room)
    end
  end

  -- Changes how much a grant holds, and returns how much that was. Down to nothing, it is released.
  function holds.resize(record, grant, change)
    local from = holds.find(record, grant)
    if from then
      local _, since, permits, after = hold_at(record, from)
      local new = max(permits + min(change, MAX - record.held), 0)
      splice(record, from, after, new > 0 and format(" %d:%d:%d", grant, since, new) or "", new - permits)
      return permits
    end
  end

  function holds.renew(record, grant)
    holds.add(record, holds.resize(record, grant, -MAX), grant)
  end

  function holds.drop_expired(record, expire_after, on_expiry)
    local position, dropped = 1, 0
    if record.holds ~= "" and newest_since(record) > record.now then
      fail("damaged", record.key_index)
    end
    while position <= #record.holds do
      local serial, since, permits, after = hold_at(record, position)
      if since + expire_after > record.now then
        break
      elseif on_expiry then
        on_expiry(permits, since + expire_after, serial)
      end
      position, dropped = after, dropped + permits
    end
    splice(record, 1, position, "", -dropped)
  end

  -- The time until at most `most` permits are held, if each is for `duration`.
  function holds.down_to(record, most, duration)
    local left, position, since, permits, _ = record.held, 1, nil, nil, nil
    if left <= most then
      return 0
    elseif most == 0 then
      since = newest_since(record)
    else
      while left > most do
        _, since, permits, position = hold_at(record, position)
        left = left - permits
      end
    end
    return since - record.now + duration
  end

  return holds
end

-- Its `per` is how long a slot lasts. A slot stands for a call whatever that costs, so settling leaves it be.
RULES["slots"] = function()
  local holds = new_holds()
  local function nothing() end
  local rule = { has_holds = true, fields = { "held" }, charge = holds.add, holds = holds }
  rule.give, rule.refund, rule.debit = nothing, nothing, nothing

  function rule.open(record, limit)
    -- A longer lifetime must not revive what has expired.
    holds.drop_expired(record, min(record.per, limit.per))
    return record.per ~= limit.per
  end

  function rule.remaining(record)
    return max(record.limit.limit - record.held, 0)
  end

  function rule.fresh_in(record)
    return holds.down_to(record, 0, record.per)
  end

  function rule.wait(record, cost)
    return holds.down_to(record, record.limit.limit - cost, record.per)
  end

  function rule.release(record, grant)
    holds.resize(record, grant, -MAX)
  end

  return rule
end

-- The sliding log that starts a permit's window at its release.
RULES["release-log"] = function()
  local holds, log = new_holds(), new_log()
  local rule = { has_holds = true, has_entries = true, charge = holds.add, give = log.give, holds = holds }
  rule.fields = { "length", "expire_after", "held", "before", "floor" }

  local function down_to(record, most)
    if most >= record.held then
      return log.down_to(record, most - record.held)
    end
    return holds.down_to(record, most, record.expire_after + record.per)
  end

  function rule.open(record, limit)
    holds.drop_expired(record, record.expire_after, function(permits, expired, serial)
      log.push(record, permits, expired + record.per, serial)
    end)
    log.drop_expired(record)
    if record.per ~= limit.per or record.expire_after ~= limit.expireAfter then
      log.reschedule(record, function(expires)
        return max(expires - record.per, 0) + limit.per
      end)
      -- A shorter lifetime ends the older holds now, not in the past.
      holds.drop_expired(record, limit.expireAfter, function(permits, _, serial)
        log.push(record, permits, record.now + limit.per, serial)
      end)
      record.expire_after = limit.expireAfter
      return true
    end
  end

  function rule.remaining(record)
    return max(max(record.limit.limit - record.held, 0) - log.live(record), 0)
  end

  function rule.fresh_in(record)
    return down_to(record, 0)
  end

  function rule.wait(record, cost)
    return down_to(record, record.limit.limit - cost)
  end

  function rule.refund(record, permits, grant)
    if not holds.resize(record, grant, -permits) then
      local index = record.last
      while index >= record.first and entry(record, index).serial ~= grant do
        index = index - 1
      end
      log.refund_at(record, index, permits, grant)
    end
  end

  function rule.debit(record, permits, serial, grant)
    if not holds.resize(record, grant, permits) then
      log.push(record, permits, record.now + record.per, serial)
    end
  end

  function rule.release(record, grant)
    local permits = holds.resize(record, grant, -MAX)
    if permits then
      log.push(record, permits, record.now + record.per, grant)
    end
  end

  return rule
end
