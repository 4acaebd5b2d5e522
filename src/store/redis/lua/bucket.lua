-- The token bucket. Its entries are the marks that debt.lua describes.

RULES["bucket"] = function()
  local rule = { is_binary = true }

  function rule.open(record, limit)
    local per = record.per
    if not record.is_stored then
      record.rate, record.floor, record.part = limit.limit, NOW, 0
      record.owed = limit.burst - (limit.initial or limit.burst)
      return false
    elseif record.part >= per then
      fail("damaged", record.key_index)
    end
    record.owed, record.part = refilled(record.owed, record.part, record.now - record.at, record.rate, per)
    if per ~= limit.per then
      record.owed, record.part = carry(record.owed, 0, scale_up(record.part, limit.per, per), limit.per)
      local marks = edit_from(record, record.first)
      for index = record.first, record.last do
        marks[index][2] = scale(marks[index][2], limit.per, per)
      end
    end
    local is_retuned = per ~= limit.per or record.rate ~= limit.limit
    record.rate = limit.limit
    return is_retuned
  end

  function rule.remaining(record)
    return max(record.limit.burst - record.owed - (record.part > 0 and 1 or 0), 0)
  end

  function rule.fresh_in(record)
    return refill_time(record.limit, record.owed, record.part)
  end

  function rule.wait(record, cost)
    return refill_time(record.limit, record.owed - (record.limit.burst - cost), record.part)
  end

  function rule.charge(record, cost, serial)
    local owed, part = record.owed, record.part
    if owed == 0 and part == 0 then
      record.first, record.floor = record.last + 1, serial
    else
      while record.last >= record.first do
        local mark = entry(record, record.last)
        if is_less(mark[1], mark[2], owed, part) then
          break
        end
        drop_last(record)
      end
      append(record, { owed, part, serial = serial })
      if record.last - record.first >= MAX_MARKS then
        record.first, record.floor = record.first + 1, entry(record, record.first).serial
      end
    end
    record.owed = add(owed, cost)
  end

  function rule.give(record, permits)
    record.owed, record.part = subtract(record.owed, record.part, permits, 0, record.per)
  end

  function rule.refund(record, permits, grant)
    if grant < record.floor then
      return
    end
    local whole, part = permits, 0
    if is_less(record.owed, record.part, whole, part) then
      whole, part = record.owed, record.part
    end
    local from = search(record, function(mark)
      return mark.serial > grant
    end)
    local marks = edit_from(record, from)
    for index = from, record.last do
      if is_less(marks[index][1], marks[index][2], whole, part) then
        whole, part = marks[index][1], marks[index][2]
      end
    end
    for index = from, record.last do
      local mark = marks[index]
      mark[1], mark[2] = subtract(mark[1], mark[2], whole, part, record.per)
    end
    record.owed, record.part = subtract(record.owed, record.part, whole, part, record.per)
  end

  return rule
end
