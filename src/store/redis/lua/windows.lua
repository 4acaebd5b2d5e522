-- The rules that count per window. Grants before a window's `floor` are not part of its count.

RULES["fixed"] = function()
  local rule = { fields = { "ends", "count", "floor" } }

  function rule.open(record, limit)
    local now = record.now
    if now >= record.ends then
      record.count = 0
    elseif record.per ~= limit.per then
      local from_start = record.ends - record.per + limit.per
      if not limit.fromFirstHit then
        record.ends = window_end(now, limit.per)
      else
        -- If the shorter window would be over already, recent hits still deserve one.
        record.ends = from_start > now and from_start or min(record.ends, now + limit.per)
      end
      return true
    end
  end

  function rule.remaining(record)
    return max(record.limit.limit - record.count, 0)
  end

  function rule.fresh_in(record)
    return record.count == 0 and 0 or record.ends - record.now
  end

  function rule.wait(record, cost)
    return cost <= record.limit.limit - record.count and 0 or record.ends - record.now
  end

  function rule.charge(record, cost, serial)
    if record.count == 0 then
      local now, per = record.now, record.per
      record.ends, record.floor = record.limit.fromFirstHit and now + per or window_end(now, per), serial
    end
    record.count = add(record.count, cost)
  end

  function rule.give(record, permits, serial)
    record.count, record.floor = max(record.count - permits, 0), serial
  end

  function rule.refund(record, permits, grant)
    if grant >= record.floor then
      record.count = max(record.count - permits, 0)
    end
  end

  return rule
end

RULES["weighted"] = function()
  local rule = { fields = { "ends", "count", "floor", "previous", "previous_floor" } }

  local function weight(record)
    return (scale(record.previous, min(record.ends - record.now, record.per), record.per))
  end

  -- The time until the weighted count is down to `most`.
  local function down_to(record, most)
    local fading, room, ends_in = record.previous, most - record.count, record.ends - record.now
    if room < 0 then
      fading, room, ends_in = record.count, most, ends_in + record.per
    end
    return fading <= room and 0 or ends_in - (scale_up(room + 1, record.per, fading) - 1)
  end

  function rule.open(record, limit)
    local now = record.now
    if now >= record.ends then
      record.previous = now - record.ends < record.per and record.count or 0
      record.previous_floor, record.count, record.ends = record.floor, 0, window_end(now, record.per)
    end
    if record.per ~= limit.per then
      -- The new windows lie elsewhere, so all that still counts goes into the current one.
      record.floor = record.count > 0 and record.floor or record.serial + 1
      record.count, record.previous, record.ends = add(record.count, weight(record)), 0, window_end(now, limit.per)
      return true
    end
  end

  function rule.remaining(record)
    return max(max(record.limit.limit - record.count, 0) - weight(record), 0)
  end

  function rule.fresh_in(record)
    return down_to(record, 0)
  end

  function rule.wait(record, cost)
    return down_to(record, record.limit.limit - cost)
  end

  function rule.charge(record, cost, serial)
    if record.count == 0 then
      record.floor = serial
    end
    record.count = add(record.count, cost)
  end

  function rule.give(record, permits, serial)
    local from_previous = scale_up(max(permits - record.count, 0), record.per, record.ends - record.now)
    record.count, record.previous = max(record.count - permits, 0), max(record.previous - from_previous, 0)
    record.floor, record.previous_floor = serial, serial
  end

  function rule.refund(record, permits, grant)
    if record.count > 0 and grant >= record.floor then
      record.count = max(record.count - permits, 0)
    elseif grant >= record.previous_floor then
      record.previous = max(record.previous - permits, 0)
    end
  end

  return rule
end
