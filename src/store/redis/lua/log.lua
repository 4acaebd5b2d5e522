-- The sliding log and the segmented window. An entry is an expiry and the running total through that
-- charge, so that every question is a binary search. Totals wrap at 2^53; `before` is the one before
-- the first entry. Grants before `floor` can no longer be refunded.

local function new_log()
  local WRAP = MAX + 1
  local log = {}

  local function minus(total, less)
    return total >= less and total - less or WRAP - less + total
  end

  local function plus(total, more)
    return select(2, carry(0, total, more, WRAP))
  end

  local function total_before(record, index)
    return index > record.first and entry(record, index - 1)[2] or record.before
  end

  local function total(record)
    return total_before(record, record.last + 1)
  end

  local function drop_before(record, index)
    record.before, record.first = total_before(record, index), index
  end

  function log.live(record)
    return minus(total(record), record.before)
  end

  function log.drop_expired(record)
    drop_before(
      record,
      search(record, function(charge)
        return charge[1] > record.now
      end)
    )
  end

  -- The time until at most `most` permits are left.
  function log.down_to(record, most)
    if log.live(record) <= most then
      return 0
    end
    local through = total(record)
    local index = record.last
    if most > 0 or total_before(record, index) == through then
      index = search(record, function(charge)
        return minus(through, charge[2]) <= most
      end)
    end
    return entry(record, index)[1] - record.now
  end

  -- With `merges`, the charge shares the last entry if both expire together.
  function log.push(record, cost, expires, serial, merges)
    local through = plus(total(record), min(cost, MAX - log.live(record)))
    local last = record.last >= record.first and entry(record, record.last)
    if last and merges and last[1] == expires then
      edit_from(record, record.last)[record.last][2] = through
    else
      append(record, { last and max(last[1], expires) or expires, through, serial = serial })
    end
  end

  function log.refund_at(record, index, permits, grant)
    if index < record.first or grant < record.floor then
      return
    end
    local charged = minus(entry(record, index)[2], total_before(record, index))
    local charges = edit_from(record, index)
    for later = index, record.last do
      charges[later][2] = minus(charges[later][2], min(permits, charged))
    end
    if permits >= charged and index == record.last then
      drop_last(record)
    end
  end

  -- Removes the oldest permits.
  function log.give(record, permits, serial)
    local before, given = record.before, min(permits, log.live(record))
    record.first = search(record, function(charge)
      return minus(charge[2], before) > given
    end)
    record.before, record.floor = plus(before, given), serial
  end

  function log.reschedule(record, convert)
    local charges = edit_from(record, record.first)
    for index = record.first, record.last do
      charges[index][1] = convert(charges[index][1])
    end
    log.drop_expired(record)
  end

  return log
end

RULES["log"] = function()
  local log = new_log()
  local rule = { has_entries = true, fields = { "length", "segments", "before", "floor" }, give = log.give }

  -- The start of the segment that lies `ahead` after the one that holds `instant`.
  local function segment_start(instant, ahead, per, segments)
    if segments == 0 then
      return instant + ahead
    end
    local offset = instant % per
    return instant - offset + scale_up(scale(offset, segments, per) + ahead, per, segments)
  end

  function rule.open(record, limit)
    local per, segments = record.per, record.segments
    record.segments = limit.segments or 0
    log.drop_expired(record)
    if per ~= limit.per or segments ~= record.segments then
      log.reschedule(record, function(expires)
        -- Only the segment of a charge is known, so assume that it came as late as it could.
        local charged = min(segment_start(max(expires - per, 0), 1, per, segments) - 1, record.now)
        return segment_start(charged, 0, limit.per, record.segments) + limit.per
      end)
      return true
    end
  end

  function rule.remaining(record)
    return max(record.limit.limit - log.live(record), 0)
  end

  function rule.fresh_in(record)
    return log.down_to(record, 0)
  end

  function rule.wait(record, cost)
    return log.down_to(record, record.limit.limit - cost)
  end

  function rule.charge(record, cost, serial)
    log.push(record, cost, segment_start(record.now, 0, record.per, record.segments) + record.per, serial, true)
  end

  function rule.refund(record, permits, grant)
    local later = search(record, function(charge)
      return charge.serial > grant
    end)
    log.refund_at(record, later - 1, permits, grant)
  end

  return rule
end
