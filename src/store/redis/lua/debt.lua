-- What a token bucket owes, and how that is stored. It owes `owed` permits and `part` / `per` of another.
--
-- A refund must not exceed the least that the bucket has owed since the grant. So each charge leaves a
-- mark of what was owed before it, which replaces the marks that are no lower. Grants before `floor`
-- get nothing back.
--
-- A bucket is one binary string, which is several times quicker to read and write than decimal text: a
-- header, and then marks, of which those from `first` to `last` count. The header starts with its terms,
-- which a charge leaves as they are: the version, the pause, the ration, its end, `per` and the rate.

local pack, unpack_from = struct.pack, struct.unpack

local TERMS, HEADER, MARK = "<c2I7I7I7I7I7", "<c37I7I7I7I7I7HH", "<I7I7I7"
local HEADER_SIZE, MARK_SIZE, MAX_MARKS = 76, 21, 4096
-- One read fetches the head: the header and this many marks. A bucket with fewer is written whole.
local HEAD_MARKS, HEAD_END = 32, "747"

local function is_less(whole, part, other_whole, other_part)
  return whole < other_whole or (whole == other_whole and part < other_part)
end

local function subtract(whole, part, less_whole, less_part, per)
  if part < less_part then
    whole, part = whole - 1, per - less_part + part
  else
    part = part - less_part
  end
  if whole < less_whole then
    return 0, 0
  end
  return whole - less_whole, part
end

local function refilled(owed, part, elapsed, rate, per)
  local gained, gained_part = scale(elapsed, rate, per)
  return subtract(owed, part, gained, gained_part, per)
end

local function refill_time(limit, whole, part)
  if whole < 0 or (whole == 0 and part == 0) then
    return 0
  end
  return limit.limit == 0 and MAX or scale_up(whole, limit.per, limit.limit, part)
end

-- The terms, time, serial, floor, owed, part, first and last; or nothing if the head is damaged.
local function parse_head(head)
  if #head >= HEADER_SIZE then
    local terms, at, serial, floor, owed, part, first, last = unpack_from(HEADER, head)
    local is_whole = #head == HEADER_SIZE + MARK_SIZE * (last < HEAD_MARKS and last or HEAD_MARKS)
    if is_whole and at <= MAX and serial <= MAX and floor <= MAX and owed <= MAX and first > 0 and first <= last + 1 then
      return terms, at, serial, floor, owed, part, first, last
    end
  end
end

local function mark_offset(index)
  return HEADER_SIZE + MARK_SIZE * (index - 1)
end

local function stored_marks(key, head, from, upto)
  local start = mark_offset(from)
  local stop = start + MARK_SIZE * (upto - from + 1)
  if upto <= HEAD_MARKS or upto < from then
    return sub(head, start + 1, stop)
  end
  return call("GETRANGE", key, format("%d", start), format("%d", stop - 1))
end

-- The whole, part and serial of the mark at an offset; or nothing if it is damaged.
local function parse_mark(text, offset)
  if offset + MARK_SIZE <= #text then
    local whole, part, serial = unpack_from(MARK, text, offset + 1)
    if whole <= MAX and part <= MAX and serial <= MAX then
      return whole, part, serial
    end
  end
end

-- The stored marks from `first` to before `from` stay, and `marks` follow them. No `expiry` means none.
local function write_bucket(key, head, expiry, terms, at, serial, floor, owed, part, first, from, marks)
  local count = from - first + #marks / MARK_SIZE
  if count < HEAD_MARKS or first > MAX_MARKS or head == "" then
    local kept = from > first and stored_marks(key, head, first, from - 1) or ""
    local text = pack(HEADER, terms, at, serial, floor, owed, part, 1, count) .. kept .. marks
    return expiry and call("SET", key, text, "PX", expiry) or call("SET", key, text)
  end
  call("SETRANGE", key, "0", pack(HEADER, terms, at, serial, floor, owed, part, first, first + count - 1))
  call("SETRANGE", key, format("%d", mark_offset(from)), marks)
  return expiry and call("PEXPIRE", key, expiry) or call("PERSIST", key)
end
