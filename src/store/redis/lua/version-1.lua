
-- The keys of version 1, which are used in place for as long as a process of that release may use them too. Each
-- holds one state, but for fixed windows, which share a string. Such a state is its own record.

local version_1 = on_demand(function()
  local OLD = {}
  -- The state's entries are fetched into `cache`, and written again from `changed_from` on.
  local LISTED = {}

  local TERMS, HEAD = "<c2I7I7I7I7I7", "<c37I7I7I7I7I7HH"
  local HEAD_SIZE, SHORT_BUCKET = 76, 32
  local COMMON_FIELDS = { "at", "serial", "paused_until", "ration", "ration_until" }
  local WINDOW_FIELDS = { "per", "ends", "count", "floor" }
  local LOG_FIELDS = { "per", "length", "segments", "before", "floor" }
  local FIELDS = {
    ["fixed"] = WINDOW_FIELDS,
    ["first-hit"] = WINDOW_FIELDS,
    ["counter"] = { "ends", "count" },
    ["weighted"] = { "per", "ends", "count", "floor", "previous", "previous_floor" },
    ["slots"] = { "lasts", "held" },
    ["log"] = LOG_FIELDS,
    ["segmented"] = LOG_FIELDS,
    ["release-log"] = { "per", "length", "lasts", "held", "before", "floor" },
  }

  local function mark_offset(index)
    return format("%d", HEAD_SIZE + ENTRY_SIZE * (index - 1))
  end

  local function fetch(state, from, upto)
    local cache, index = state.cache, state.index
    upto = min(upto, state.changed_from - 1)
    if from > upto then
      return
    elseif state.limit.rule == "bucket" then
      local text = read("GETRANGE", index, mark_offset(from), format("%d", mark_offset(upto + 1) - 1))
      for at = from, #text == (upto - from + 1) * ENTRY_SIZE and upto or fail("damaged", index) do
        local whole, part, serial = unpack_from(ENTRY, text, (at - from) * ENTRY_SIZE + 1)
        cache[at] = cache[at] or { number(whole, index), number(part, index), number(serial, index) }
      end
    else
      local texts = read("LRANGE", index, format("%d", from - 1), format("%d", upto - 1))
      for at = from, upto do
        local expires, total, serial = match(texts[at - from + 1] or "", "^(%d+) (%d+) (%d+)$")
        cache[at] = cache[at] or { number(expires, index), number(total, index), number(serial, index) }
      end
    end
  end

  -- The entries, with those from `from` on fetched and about to be changed.
  local function edit_from(state, from)
    fetch(state, from, state.last)
    state.changed_from = min(state.changed_from, from)
    return state.cache
  end

  function LISTED.get(state, index)
    if not state.cache[index] then
      fetch(state, index, index)
    end
    return spread(state.cache[index])
  end

  function LISTED.total(state, index)
    return (select(2, LISTED.get(state, index)))
  end

  function LISTED.put(state, index, ...)
    edit_from(state, index)[index] = { ... }
  end

  function LISTED.push(state, ...)
    state.last = state.last + 1
    state.cache[state.last] = { ... }
  end

  function LISTED.pop(state)
    state.changed_from, state.last = min(state.changed_from, state.last), state.last - 1
  end

  function LISTED.can_pop()
    return true
  end

  function LISTED.drop(state, index)
    state.first = index
  end

  function LISTED.lower(state, index, permits)
    local charges = edit_from(state, index)
    for later = index, state.last do
      charges[later][2] = total_minus(charges[later][2], permits)
    end
  end

  -- Here a bucket's entries are the marks themselves.

  function LISTED.marks(state, upto)
    local marks = {}
    fetch(state, state.first, upto)
    for index = state.first, upto do
      marks[#marks + 1] = { LISTED.get(state, index) }
    end
    return marks
  end

  function LISTED.mark(state, whole, part, serial)
    while state.last >= state.first do
      local mark, mark_part = LISTED.get(state, state.last)
      if is_less(mark, mark_part, whole, part) then
        break
      end
      LISTED.pop(state)
    end
    LISTED.push(state, whole, part, serial)
    if state.last - state.first >= MAX_MARKS then
      state.first, state.floor = state.first + 1, select(3, LISTED.get(state, state.first))
    end
  end

  function LISTED.lower_marks(state, grant, whole, part)
    local from = first_above(state, 3, grant)
    local marks = edit_from(state, from)
    for index = from, state.last do
      if is_less(marks[index][1], marks[index][2], whole, part) then
        whole, part = marks[index][1], marks[index][2]
      end
    end
    for index = from, state.last do
      marks[index][1], marks[index][2] = minus(marks[index][1], marks[index][2], whole, part, state.per)
    end
    return whole, part
  end

  local function field_names(state)
    local names = state.limit.rule == "counter" and {} or { spread(COMMON_FIELDS) }
    for _, name in ipairs(FIELDS[state.limit.rule]) do
      names[#names + 1] = name
    end
    return names
  end

  -- A header is the version, numbers, and any holds.
  local function read_header(state, header)
    local names = field_names(state)
    local digits = { match(header, "^1" .. string.rep(" (%d+)", #names) .. (state.rule.holds and "(.*)$" or "$")) }
    for at, name in ipairs(names) do
      state[name] = number(digits[at] or refuse_text(header, state.index, 1), state.index)
    end
    state.holds = digits[#names + 1] or ""
  end

  local function write_header(state)
    local header = "1"
    state.at = state.now
    for _, name in ipairs(field_names(state)) do
      header = format("%s %d", header, state[name])
    end
    return header .. state.holds
  end

  local function read_bucket(state, head)
    local index, terms = state.index, ""
    if #head == HEAD_SIZE then
      terms, state.at, state.serial, state.floor, state.owed, state.part, state.first, state.last =
        unpack_from(HEAD, head)
    end
    if sub(terms, 1, 2) ~= "1 " then
      refuse_text(head, index, 1)
    end
    state.paused_until, state.ration, state.ration_until, state.per, state.rate = select(2, unpack_from(TERMS, terms))
    number(max(state.at, state.serial, state.floor, state.owed, state.per, state.rate), index)
    number(max(state.paused_until, state.ration, state.ration_until), index)
    local spare = read("STRLEN", index) - mark_offset(state.last + 1)
    local is_whole = spare == 0 or (spare > 0 and state.last >= SHORT_BUCKET)
    if not is_whole or state.part >= state.per or state.first < 1 or state.first > state.last + 1 then
      fail("damaged", index)
    end
  end

  local function write_bucket(state, key, expiry)
    local first, marks = state.first, {}
    local count = state.last - first + 1
    local is_anew = count < SHORT_BUCKET or first > MAX_MARKS or not state.is_stored
    local from = is_anew and first or max(state.changed_from, first)
    fetch(state, from, state.last)
    for index = from, state.last do
      marks[#marks + 1] = pack(ENTRY, LISTED.get(state, index))
    end
    first = is_anew and 1 or first
    local terms = pack(TERMS, "1 ", state.paused_until, state.ration, state.ration_until, state.per, state.rate)
    local last = first + count - 1
    local head = pack(HEAD, terms, state.now, state.serial, state.floor, state.owed, state.part, first, last)
    if is_anew then
      call("SET", key, head .. table.concat(marks))
    else
      call("SETRANGE", key, "0", head)
      call("SETRANGE", key, mark_offset(from), table.concat(marks))
    end
    return state.limit.initial and call("PERSIST", key) or call("PEXPIRE", key, expiry)
  end

  -- A list has its entries, and then the header.
  local function write_list(state, key)
    local from, texts = max(state.changed_from, state.first), {}
    for index = from, state.last do
      texts[#texts + 1] = format("%d %d %d", LISTED.get(state, index))
    end
    state.length = state.last - state.first + 1
    texts[#texts + 1] = write_header(state)
    if state.is_stored then
      -- One element is kept beyond the unchanged entries, to be overwritten.
      local is_anew = from == state.first
      call("LTRIM", key, format("%d", is_anew and -1 or state.first - 1), format("%d", is_anew and -1 or from - 1))
      call("LSET", key, "-1", texts[1])
    end
    call_in_parts("RPUSH", key, texts, state.is_stored and 2 or 1)
  end

  local WINDOW = "^(1 (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)) ([^ ;]+);()"

  -- The windows in a string, by label: the header of each, and when it is fresh again.
  local function read_windows(index)
    local text, position, windows = read("GET", index), 1, {}
    while text and (position == 1 or position <= #text) do
      local parts = { match(text, WINDOW, position) }
      local function field(at)
        return number(parts[at + 1] or refuse_text(text, index, 1), index)
      end
      local fresh_at = max(field(2) + 1, field(3), field(5), field(8) > 0 and field(7) or 0)
      windows[parts[11]], position = { header = parts[1], fresh_at = fresh_at }, parts[12]
    end
    return windows
  end

  local function sorted_labels(windows)
    local labels = {}
    for label in pairs(windows) do
      labels[#labels + 1] = label
    end
    table.sort(labels)
    return labels
  end

  local function write_window(state, window)
    local windows, text, ends = read_windows(state.index), "", NOW
    windows[state.window] = window
    for _, label in ipairs(sorted_labels(windows)) do
      if windows[label].fresh_at > NOW then
        text, ends = text .. windows[label].header .. " " .. label .. ";", max(ends, windows[label].fresh_at)
      end
    end
    local key = NAMES[state.index]
    return text == "" and call("DEL", key) or call("SET", key, text, "PX", lifetime(ends - NOW))
  end

  function OLD.delete(state)
    return state.window and write_window(state, nil) or call("DEL", NAMES[state.index])
  end

  local function save(state)
    local key = NAMES[state.index]
    local fresh_at = add(state.now, state.rule.fresh_in(state))
    local ends = max(fresh_at, state.paused_until, state.ration_until, state.serial + 1)
    local expiry = lifetime(ends - NOW)
    has_olds = true
    if state.rule.holds and state.held == 0 then
      state.lasts = state.limit.expireAfter or state.lasts
    end
    if state.limit.rule == "bucket" then
      write_bucket(state, key, expiry)
    elseif state.window then
      write_window(state, { header = write_header(state), fresh_at = ends })
    elseif state.limit.rule == "counter" and state.count == 0 then
      OLD.delete(state)
    elseif state.rule.has_entries then
      write_list(state, key)
      call("PEXPIRE", key, expiry)
    else
      call("SET", key, write_header(state), "PX", expiry)
    end
  end

  -- A state that is not stored yet.
  function OLD.new(limit, index, window)
    local state = new_state(limit)
    state.record, state.index, state.window, state.save, state.is_version_1 = state, index, window, save, true
    state.entries, state.cache, state.changed_from, state.serial, state.has_extra = LISTED, {}, 1, 0, true
    state.rule.clear(state)
    return state
  end

  -- The states in a key, as far as they count what this limit does. Each is as its own numbers leave it now.
  function OLD.read(limit, index)
    local states = {}
    local function add_state(name, window, parse, text)
      local own = { rule = limit.rule, unit = limit.unit, name = name, per = limit.per, segments = 0 }
      local state = OLD.new(own, index, window)
      parse(state, text)
      state.own_per, state.last = state.per, state.length or state.last
      state.is_stored, state.now, state.changed_from = true, max(NOW, state.at), state.last + 1
      if (limit.per > 0 and state.per == 0) or (state.length and read("LLEN", index) ~= state.length + 1) then
        fail("damaged", index)
      elseif state.length then
        state.total = state.length > 0 and LISTED.total(state, state.last) or state.before
        logs().find_newest(state)
      elseif state.last >= state.first then
        LISTED.get(state, state.last)
      end
      state.rule.advance(state)
      -- A counter's key is used in place only while its window is open.
      states[#states + 1] = (limit.rule ~= "counter" or state.count > 0) and state or nil
    end
    local name = index == old_base + limit.bare and "" or limit.name
    if limit.window then
      local windows = read_windows(index)
      for _, label in ipairs(sorted_labels(windows)) do
        local unit, own_name = match(label, "^([^.]*)%.([^.]*)")
        if unit == limit.unit then
          add_state(own_name, label, read_header, windows[label].header)
        end
      end
    elseif call("EXISTS", NAMES[index]) == 0 then
      return states
    elseif limit.rule == "bucket" then
      add_state(name, nil, read_bucket, read("GETRANGE", index, "0", format("%d", HEAD_SIZE - 1)))
    else
      local is_list = RULES[limit.rule]().has_entries
      add_state(name, nil, read_header, is_list and read("LINDEX", index, "-1") or read("GET", index))
    end
    return states
  end

  return OLD
end)
