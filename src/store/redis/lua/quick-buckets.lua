-- The quick path for chains of token buckets. Each limit holds its key's state for the length of a call.

-- Returns the next serial and whether all can admit their costs, or nothing if the call is out of the ordinary.
local function read_buckets(keys, costs)
  local serial, passes = NOW, true
  for at = 1, #LIMITS do
    local bucket, key, cost = LIMITS[at], KEYS[keys[at]], costs[at]
    if cost <= 0 or not key then
      return
    end
    local head = try_call("GETRANGE", key, "0", HEAD_END)
    local terms, changed, last_serial, floor, owed, part, first, last = parse_head(head)
    if terms == bucket.terms and changed <= NOW and part < bucket.per and last - first + 1 < MAX_MARKS then
      owed, part = refilled(owed, part, NOW - changed, bucket.limit, bucket.per)
      serial = last_serial < serial and serial or last_serial + 1
    elseif head == "" and is_missing(keys[at]) then
      owed, part = 0, 0
    else
      return
    end
    bucket.key, bucket.head, bucket.owed, bucket.part = key, head, owed, part
    bucket.floor, bucket.first, bucket.last = floor, first, last
    passes = passes and cost <= bucket.burst - owed - (part > 0 and 1 or 0)
  end
  return serial, passes
end

-- Drops the marks that a charge replaces, and returns whether all that it read were sound.
local function drop_replaced_marks()
  for at = 1, #LIMITS do
    local bucket = LIMITS[at]
    local owed, part, last = bucket.owed, bucket.part, bucket.last
    while (owed > 0 or part > 0) and last >= bucket.first do
      local mark, mark_part
      if last <= HEAD_MARKS then
        mark, mark_part = parse_mark(bucket.head, mark_offset(last))
      else
        mark, mark_part = parse_mark(stored_marks(bucket.key, bucket.head, last, last), 0)
      end
      if not mark then
        return false
      elseif is_less(mark, mark_part, owed, part) then
        break
      end
      last = last - 1
    end
    bucket.last = last
  end
  return true
end

local function decide_buckets(keys, costs)
  local serial, passes = read_buckets(keys, costs)
  if not serial or (passes and not drop_replaced_marks()) then
    return
  end
  local reply = not passes and "[0,0" or serial == NOW and GRANTED_NOW or format("[%d,0", serial)
  for at = 1, #LIMITS do
    local bucket, cost = LIMITS[at], costs[at]
    local before, part = bucket.owed, bucket.part
    local owed = passes and before + cost or before
    local fresh_in, room = refill_time(bucket, owed, part), bucket.burst - owed - (part > 0 and 1 or 0)
    if passes then
      local floor, first, from, mark = serial, 1, 1, ""
      if before > 0 or part > 0 then
        floor, first, from, mark = bucket.floor, bucket.first, bucket.last + 1, pack(MARK, before, part, serial)
      end
      local expiry = lifetime(fresh_in > serial - NOW and fresh_in or serial + 1 - NOW)
      write_bucket(bucket.key, bucket.head, expiry, bucket.terms, NOW, serial, floor, owed, part, first, from, mark)
    end
    if cost <= room then
      reply = format("%s,%d,%d,0,0", reply, room, millis(fresh_in))
    else
      local wait = refill_time(bucket, owed - (bucket.burst - cost), part)
      reply = format("%s,%d,%d,%d,0", reply, max(room, 0), millis(fresh_in), millis(wait))
    end
  end
  return reply .. "]"
end

function QUICK.bucket()
  for _, bucket in ipairs(LIMITS) do
    if bucket.initial then
      return
    end
    bucket.terms = pack(TERMS, "1 ", 0, 0, 0, bucket.per, bucket.limit)
  end
  return decide_buckets
end
