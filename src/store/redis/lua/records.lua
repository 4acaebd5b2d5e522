-- The state of one key of one limit. A record is read once, changed in memory, and written when the
-- script ends. It is a string that holds its header, a list of entries with the header last, or a bucket's
-- binary string. Fixed windows that read the same key share a string, so that a chain of them costs one
-- read and one write.

local VERSION = 1

local function fail(problem, key_index)
  error(format("%s %d", problem, key_index), 0)
end

local function refuse_text(text, key_index)
  local version = tonumber(match(text, "^(%d+) "))
  fail(version and version > VERSION and "newer" or "damaged", key_index)
end

local function read(command, key_index, ...)
  local reply = try_call(command, KEYS[key_index], ...)
  if type(reply) == "table" and reply.err then
    if string.find(reply.err, "WRONGTYPE", 1, true) then
      fail("damaged", key_index)
    end
    error(reply.err, 0)
  end
  return reply
end

local function number(digits, key_index)
  local value = tonumber(digits)
  return value and value <= MAX and value or fail("damaged", key_index)
end

-- Entries are numbered from `first` to `last`, and fetched when they are needed. Each is two numbers
-- whose meaning is the rule's, and a serial.

local function parse_entry(record, text)
  local a, b, serial = match(text or "", "^([0-9]+) ([0-9]+) ([0-9]+)$")
  local at = record.key_index
  return { number(a, at), number(b, at), serial = number(serial, at) }
end

-- Fetches those of these entries that are not here yet.
local function fetch(record, from, upto)
  local entries, at = record.entries, record.key_index
  if record.head then
    local marks = stored_marks(KEYS[at], record.head, from, upto)
    for index = from, upto do
      local whole, part, serial = parse_mark(marks, MARK_SIZE * (index - from))
      entries[index] = entries[index] or { whole or fail("damaged", at), part, serial = serial }
    end
  elseif from == upto then
    entries[from] = entries[from] or parse_entry(record, read("LINDEX", at, from - 1))
  else
    local texts = read("LRANGE", at, from - 1, upto - 1)
    for index = from, upto do
      entries[index] = entries[index] or parse_entry(record, texts[index - from + 1])
    end
  end
end

local function entry(record, index)
  if not record.entries[index] then
    fetch(record, index, index)
  end
  return record.entries[index]
end

-- The entries, with those from `from` on fetched and about to be changed.
local function edit_from(record, from)
  local upto = min(record.changed_from - 1, record.last)
  if from < upto then
    fetch(record, from, upto)
  elseif from == upto then
    entry(record, from)
  end
  record.changed_from = min(record.changed_from, from)
  return record.entries
end

local function append(record, new)
  record.last = record.last + 1
  record.entries[record.last] = new
end

local function drop_last(record)
  record.changed_from = min(record.changed_from, record.last)
  record.last = record.last - 1
end

-- The first entry that passes a test which all later ones pass too; one past the last if none does.
local function search(record, passes)
  local low, high = record.first, record.last + 1
  -- Most searches end at the front.
  local middle = low
  while low < high do
    if passes(entry(record, middle)) then
      high = middle
    else
      low = middle + 1
    end
    middle = math.floor((low + high) / 2)
  end
  return low
end

-- A shared string has, for each window, its header, a space, its label and a semicolon.

local WINDOW = "^(1 (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)) ([^ ;]+);()"

-- The windows in a string, by label: the header of each, and when it is fresh again.
local function read_shared(key_index)
  local text, position, windows = read("GET", key_index), 1, {}
  while text and (position == 1 or position <= #text) do
    local parts = { match(text, WINDOW, position) }
    if not parts[1] then
      refuse_text(text, key_index)
    end
    local function field(index)
      return number(parts[index + 1], key_index)
    end
    local fresh_at = max(field(2) + 1, field(3), field(5), field(8) > 0 and field(7) or 0)
    windows[parts[11]], position = { header = parts[1], fresh_at = fresh_at }, parts[12]
  end
  return windows
end

-- Windows that are fresh again are left out, so that those of a former definition do not stay for ever.
local function write_shared(key_index, label, header, fresh_at)
  local windows, labels, text, last_fresh_at = read_shared(key_index), {}, "", 0
  windows[label] = { header = header, fresh_at = fresh_at }
  for each, window in pairs(windows) do
    labels[#labels + 1] = window.fresh_at > NOW and each or nil
  end
  table.sort(labels)
  for _, each in ipairs(labels) do
    text, last_fresh_at = text .. windows[each].header .. " " .. each .. ";", max(last_fresh_at, windows[each].fresh_at)
  end
  if text == "" then
    call("DEL", KEYS[key_index])
  else
    call("SET", KEYS[key_index], text, "PX", lifetime(last_fresh_at - NOW))
  end
end

-- A header is the version, these numbers, the rule's own `fields`, and any holds.
local COMMON_FIELDS = { "at", "serial", "paused_until", "ration", "ration_until", "per" }

local function layout(rule)
  if not rule.names then
    rule.names = { unpack(COMMON_FIELDS) }
    for _, name in ipairs(rule.fields) do
      rule.names[#rule.names + 1] = name
    end
    rule.pattern = "^1" .. string.rep(" ([0-9]+)", #rule.names) .. (rule.has_holds and "(.*)$" or "$")
    rule.format = "1" .. string.rep(" %d", #rule.names)
  end
  return rule.names
end

local function read_text(record)
  local limit, rule, key_index = record.limit, record.rule, record.key_index
  local names, header, newest = layout(rule), nil, nil
  if rule.has_entries then
    local tail = read("LRANGE", key_index, "-2", "-1")
    header, newest = tail[#tail], tail[#tail - 1]
  elseif limit.label then
    header = (read_shared(key_index)[limit.label] or {}).header
  else
    header = read("GET", key_index)
  end
  if header then
    local digits = { match(header, rule.pattern) }
    if not digits[1] then
      refuse_text(header, key_index)
    end
    for index = 1, #names do
      local value = digits[index] == "0" and 0 or digits[index] + 0
      record[names[index]] = value <= MAX and value or fail("damaged", key_index)
    end
    record.is_stored, record.holds = true, digits[#names + 1] or ""
    if rule.has_entries and (record.length > 0) ~= (newest ~= nil) then
      fail("damaged", key_index)
    end
  else
    for _, name in ipairs(rule.fields) do
      record[name] = 0
    end
  end
  if rule.has_entries then
    record.last, record.entries = record.length, { [record.length] = newest and parse_entry(record, newest) }
  end
end

local function read_binary(record)
  local key_index = record.key_index
  local head = read("GETRANGE", key_index, "0", HEAD_END)
  record.head, record.entries = head, {}
  if head == "" and is_missing(key_index) then
    return
  end
  local terms
  terms, record.at, record.serial, record.floor, record.owed, record.part, record.first, record.last = parse_head(head)
  if not terms or sub(terms, 1, 2) ~= "1 " then
    refuse_text(head, key_index)
  end
  record.paused_until, record.ration, record.ration_until, record.per, record.rate = select(2, unpack_from(TERMS, terms))
  if max(record.paused_until, record.ration, record.ration_until, record.per, record.rate) > MAX then
    fail("damaged", key_index)
  end
  record.is_stored = true
  -- Finding a cut string only when a charge needs its marks would leave part of a chain charged.
  if record.last >= record.first then
    entry(record, record.last)
  end
end

local function read_record(limit, key_index)
  local rule = limit.rule
  local record = {
    limit = limit,
    rule = rule,
    key_index = key_index,
    now = NOW,
    holds = "",
    is_stored = false,
    is_changed = false,
    at = NOW,
    serial = 0,
    paused_until = 0,
    ration = 0,
    ration_until = 0,
    per = limit.per,
    length = 0,
    first = 1,
    last = 0,
    changed_from = 0,
  }
  if rule.is_binary then
    read_binary(record)
  else
    read_text(record)
  end
  if record.per == 0 then
    fail("damaged", key_index)
  end
  -- A clock that steps back is held.
  record.now, record.changed_from = max(NOW, record.at), record.last + 1
  -- Usage under other numbers is converted, and saved so that a hint holds for the retry.
  record.is_changed = rule.open(record, limit) and record.is_stored
  record.per = limit.per
  return record
end

local function write_binary(record, key, expiry)
  local first, marks = record.first, {}
  local from = max(record.changed_from, first)
  for index = from, record.last do
    local mark = record.entries[index]
    marks[#marks + 1] = pack(MARK, mark[1], mark[2], mark.serial)
  end
  local terms = pack(TERMS, "1 ", record.paused_until, record.ration, record.ration_until, record.per, record.rate)
  local at, serial, floor, owed, part = record.at, record.serial, record.floor, record.owed, record.part
  write_bucket(key, record.head, expiry, terms, at, serial, floor, owed, part, first, from, table.concat(marks))
end

local function write_list(record, key, header)
  local from = max(record.changed_from, record.first)
  local texts = {}
  for index = from, record.last do
    local each = record.entries[index]
    texts[#texts + 1] = format("%d %d %d", each[1], each[2], each.serial)
  end
  texts[#texts + 1] = header
  local unwritten = 1
  if record.is_stored and (from > record.first or record.stored_length == 0) then
    -- One element is kept beyond the unchanged entries, to be overwritten.
    if record.stored_length > 0 and (record.first > 1 or from <= record.stored_length) then
      call("LTRIM", key, record.first - 1, from - 1)
    end
    call("LSET", key, -1, texts[1])
    unwritten = 2
  elseif record.is_stored then
    call("DEL", key)
  end
  -- A call takes only so many arguments.
  for start = unwritten, #texts, 1000 do
    call("RPUSH", key, unpack(texts, start, min(start + 999, #texts)))
  end
end

local function write_record(record)
  if not record.is_changed then
    return
  end
  local rule, key, now = record.rule, KEYS[record.key_index], record.now
  -- The last serial is kept until the clock has passed it, so that none is used twice.
  local ends_in = max(rule.fresh_in(record), max(record.paused_until, record.ration_until, record.serial + 1) - now)
  -- A bucket that starts low must not start low again.
  local is_kept = record.limit.initial ~= nil
  if ends_in <= 0 and not is_kept and not record.limit.label then
    call("DEL", key)
    return
  end
  local expiry = lifetime(add(ends_in, now - NOW))
  record.at = now
  if rule.is_binary then
    write_binary(record, key, not is_kept and expiry)
    return
  end
  if rule.has_entries then
    record.stored_length, record.length = record.length, record.last - record.first + 1
  end
  local names, values = rule.names, {}
  for index = 1, #names do
    values[index] = record[names[index]]
  end
  local header = format(rule.format, unpack(values)) .. record.holds
  if record.limit.label then
    write_shared(record.key_index, record.limit.label, header, add(now, ends_in))
  elseif rule.has_entries then
    write_list(record, key, header)
    call("PEXPIRE", key, expiry)
  else
    call("SET", key, header, "PX", expiry)
  end
end

-- Each rule is the core's policy of the same name, with these functions of a record:
--   open(record, limit)           brings it up to `record.now`; true if the limit's numbers have changed
--   remaining(record), fresh_in(record), wait(record, cost)
--   charge(record, cost, serial), give(record, permits, serial), refund(record, permits, grant)
-- and optionally debit(record, permits, serial, grant) and release(record, grant). Rules are built on
-- demand, as the whole script runs anew for each call.
local RULES = {}
