
-- A record is the Redis key of one user's key. It has a state for each member that reads that key, of whichever
-- definition. It is a string until it needs pages, and then a hash with the same text as its field "head".
-- The states of the definition that wrote it last come first, so that most calls need not parse the rest.

-- What few states have. `held` and the holds come last.
local EXTRA, EXTRA_SIZE = "<I7I7I7I7I7I7I7BBI3I7I7BI7", 76
local NO_EXTRA = string.rep("\0", EXTRA_SIZE)
-- A bucket with `initial` would start low again if it were forgotten, so it is kept this much longer.
local YEAR = 365 * DAY

local function clear_extra(state)
  state.paused_until, state.ration, state.ration_until, state.kept_until, state.held = 0, 0, 0, 0, 0
  state.born, state.origin, state.old_serial, state.old_until, state.old_is_own = 0, 0, 0, 0, 0
  state.superseded, state.slow_rate, state.slow_until, state.slow_holds = 0, 0, 0, 0
  state.holds, state.has_extra = "", false
end

-- `limit` needs only what a label tells. `own_per` is the label's period, and `per` may become that of a plan.
local function new_state(limit, record)
  local rule = RULES[limit.rule]()
  if not limit.label then
    lay_out(limit, rule.numbers)
  end
  local state = {
    limit = limit, rule = rule, record = record, entries = PAGED, label = limit.label, layout = limit.layout,
    per = limit.per, segments = limit.segments, id = 0, at = NOW, now = NOW, fresh_in = false, lasts = 0,
    first = 1, base = 0, last = 0, depth = 0, tail = "", member = limit, own_per = limit.per,
  }
  clear_extra(state)
  return state
end

-- Gives it the usage of a key that has never been seen.
local function start(state)
  local member = state.member
  state.rule.clear(state)
  if member.initial then
    state.owed = max(member.burst - member.initial, 0)
  end
end

-- Returns where the next state starts, or nothing if another or none is there.
local function read_state(state, text, position)
  local rule = state.rule
  if position + state.limit.size - 1 > #text then
    return
  end
  local label, extra_size, after, is_sound = rule.read(state, text, position)
  if label ~= state.label or not is_sound then
    return
  elseif rule.has_entries then
    local first, base, last = state.first, state.base, state.last
    local stop = after + (last - base) * ENTRY_SIZE
    if first < 1 or first > base + 1 or base > last or base % PAGE > 0 or base - first > 1e8 or stop - 1 > #text then
      return
    end
    state.tail, after = stop > after and sub(text, after, stop - 1) or "", stop
  end
  if extra_size > 0 then
    if extra_size < EXTRA_SIZE or after + extra_size - 1 > #text then
      return
    end
    state.paused_until, state.ration, state.ration_until, state.kept_until, state.born, state.old_serial,
      state.old_until, state.old_is_own, state.superseded, state.origin, state.slow_rate, state.slow_until,
      state.slow_holds, state.held = unpack_from(EXTRA, text, after)
    local latest = max(state.paused_until, state.ration_until, state.kept_until, state.old_until, state.slow_until)
    if max(latest, state.ration, state.slow_rate, state.held) > MAX then
      return
    end
    state.holds, state.has_extra = sub(text, after + EXTRA_SIZE, after + extra_size - 1), true
  elseif state.has_extra then
    clear_extra(state)
  end
  -- A clock that steps back is held.
  state.now, state.fresh_in = state.at > NOW and state.at or NOW, false
  rule.advance(state)
  return after + extra_size
end

-- Returns its text, and until when it is needed.
local function write_state(state)
  local rule, extra = state.rule, ""
  local fresh_in = state.fresh_in or rule.fresh_in(state)
  local needed_until = fresh_in > 0 and add(state.now, fresh_in) or 0
  if state.limit.initial then
    state.kept_until, state.has_extra = add(max(needed_until, NOW), YEAR), true
  end
  if state.has_extra then
    extra = pack(EXTRA, state.paused_until, state.ration, state.ration_until, state.kept_until, state.born,
      state.old_serial, state.old_until, state.old_is_own, state.superseded, state.origin, state.slow_rate,
      state.slow_until, state.slow_holds, state.held)
    extra = extra == NO_EXTRA and "" or extra .. state.holds
    needed_until = max(needed_until, state.paused_until, state.ration_until, state.kept_until)
    needed_until = max(needed_until, state.old_until, state.slow_until)
  end
  -- In a slot that is moving, a key cannot be deleted and made again as a hash.
  if state.last - state.base >= LONG_TAIL and (state.record.is_hash or not STEP) then
    fill_pages(state)
  end
  local text = rule.write(state, #extra) .. state.tail .. extra
  if state.note then
    return state.note .. text, max(needed_until, state.limit.calendar and add(state.ends, state.limit.kept) or 0)
  elseif state.plan then
    local note, note_until = notes().write(state)
    return note .. text, max(needed_until, note_until)
  end
  return text, needed_until
end

local HASHES = {}

-- Points a record at a key, and returns its text if it has one.
local function read_record(record, index)
  local key = NAMES[index]
  local text = WRITTEN[key]
  if text == nil then
    text = FETCHED[index]
    if not text and has_other_types then
      -- A step in a slot that is moving has fetched nothing.
      text = STEP and try_call("GET", key)
      if not text or is_wrong_type(text) then
        text = read("HGET", index, "head")
        HASHES[key] = text
      end
      if not text and call("EXISTS", key) > 0 then
        fail("damaged", index)
      end
    end
  end
  record.index, record.key, record.is_hash, record.is_changed = index, key, HASHES[key], false
  record.fields, record.changes, record.rest = false, false, ""
  if not text then
    record.serial, record.rest_until = 0, 0
    return
  end
  local version, size
  if #text >= HEADER_SIZE then
    version, size, record.serial, record.rest_until = unpack_from(HEADER, text)
  end
  if version ~= "2 " or size ~= #text or record.serial > MAX or record.rest_until > MAX then
    -- A counter's record may be just the end of its window and its count.
    local limit, ends, count = LIMITS[1], match(text, "^2 (%d+) (%d+)$")
    if not (ends and limit.rule == "counter") then
      refuse_text(text, index, 2)
    end
    record.serial, record.rest_until = 0, 0
    local state = pack(limit.layout, limit.label, 1, 0, 0, number(ends, index), number(count, index), 0)
    return pack(HEADER, "2 ", HEADER_SIZE + #state, 0, 0) .. state
  end
  return text
end

local function delete_key(index)
  local key = NAMES[index]
  call("DEL", key)
  WRITTEN[key], HASHES[key] = false, false
  for other, name in ipairs(NAMES) do
    FETCHED[other] = name ~= key and FETCHED[other]
  end
end

local function write_fields(record, text, expiry)
  local key, kept, deleted = record.key, { "head", text }, {}
  for name, value in pairs(record.changes or {}) do
    if value then
      kept[#kept + 1], kept[#kept + 2] = name, value
    else
      deleted[#deleted + 1] = name
    end
  end
  if not record.is_hash then
    call("DEL", key)
    HASHES[key] = true
  end
  call_in_parts("HSET", key, kept, 1)
  call_in_parts("HDEL", key, deleted, 1)
  return expiry and call("PEXPIRE", key, expiry) or call("PERSIST", key)
end

-- The record lists its first states, and `rest` is the text of the others, which are needed until `rest_until`.
local function write_record(record)
  -- The last serial is kept until the clock has passed it, so that none is used twice.
  local text, ends = "", record.serial > NOW and record.serial or NOW
  for at = 1, #record do
    local own, needed_until = write_state(record[at])
    text, ends = at == 1 and own or text .. own, needed_until > ends and needed_until or ends
  end
  local rest, rest_until = record.rest, record.rest_until
  if record.overrides then
    text, ends = record.overrides .. text, max(ends, record.overrides_until)
  end
  text = pack(HEADER, "2 ", HEADER_SIZE + #text + #rest, record.serial, rest_until) .. text .. rest
  ends = rest_until > ends and rest_until or ends
  -- A key with no expiry is also safe from a server that evicts by `volatile-lru`.
  local expiry = record.overrides_until ~= MAX and lifetime(ends - NOW)
  if record.is_hash or record.changes then
    write_fields(record, text, expiry)
  elseif expiry then
    call("SET", record.key, text, "PX", expiry)
  else
    call("SET", record.key, text)
  end
  WRITTEN[record.key] = text
end

-- Most decisions find just the states of their own definition, and use the same tables for them call after call.
local QUICK_RECORDS, QUICK_STATES = {}, {}
for at = 1, #LIMITS do
  local limit = LIMITS[at]
  local record = QUICK_RECORDS[limit.record] or { save = write_record }
  QUICK_STATES[at] = new_state(limit, record)
  QUICK_RECORDS[limit.record], record[#record + 1] = record, QUICK_STATES[at]
end

-- Fills those in, unless the call is out of the ordinary and needs matching.lua. Under a steady plan, a state keeps its
-- `note` as it is.
local function open_quickly(is_deciding, given)
  if STEP or (has_olds and call("EXISTS", spread(NAMES, old_base + 1, old_base + OLDS)) > 0) then
    return false
  end
  for offset = 1, RECORDS do
    local record = QUICK_RECORDS[offset]
    local text, position = read_record(record, record_base + offset), HEADER_SIZE + 1
    for at = 1, #record do
      local state, is_changed = record[at], nil
      local limit = state.member
      local plan = given and given[limit.at] or limit.calendar and ""
      if plan then
        limit, state.note, position = steady_plan(limit, plan, text, position)
        if not limit or limit.initial or (limit.calendar and not text) then
          return false
        end
        state.limit, state.per = limit, limit.per
      elseif state.note then
        state.limit, state.per, state.note = limit, limit.per, nil
      end
      if text then
        position = read_state(state, text, position)
        local is_steady = (not state.rate or state.rate == limit.limit) and not (limit.calendar and state.count == 0)
        if not (position and is_steady) or state.old_until > 0 or (plan and state.slow_until > 0) then
          return false
        elseif state.slow_until > 0 and state.rate then
          is_changed = select(2, state.rule.pace(state, state.rate))
        end
      else
        state.id, state.at, state.now, state.fresh_in = at, NOW, NOW, false
        state.first, state.base, state.last, state.depth, state.tail = 1, 0, 0, 0, ""
        if state.has_extra then
          clear_extra(state)
        end
        start(state)
        -- A bucket that starts low begins to refill at its first use, even if that is refused.
        is_changed = is_deciding and state.limit.initial
      end
      record.is_changed = record.is_changed or is_changed
    end
    if text and position <= #text then
      -- Once the rest is all fresh, its pages are cleared away.
      if record.rest_until > 0 and record.rest_until <= NOW then
        return false
      end
      record.rest = sub(text, position)
    end
  end
  return true
end
