
-- The entries of a log or a bucket. Each is two numbers whose meaning is the rule's, and a serial. They are
-- numbered from `first` to `last`. Those after `base` are the `tail`, which is stored with the state; those
-- up to it are in pages, which are fields of the record and are fetched when they are needed.
--
-- A state reaches its entries through `state.entries`, which is this or its like in version-1.lua.

local PAGED = {}

-- The first index from `low` that passes a test, given that all later ones do; else `high`. `guess` is tried first.
local function search(low, high, guess, passes)
  while low < high do
    if passes(guess) then
      high = guess
    else
      low = guess + 1
    end
    guess = math.floor((low + high) / 2)
  end
  return low
end

-- The first entry whose `field` (1 or 3) is above a value, in a list that is sorted by it; else one past the last.
-- Most searches end at the front.
local function first_above(state, field, value)
  return search(state.first, state.last + 1, state.first, function(index)
    return select(field, state.entries.get(state, index)) > value
  end)
end

local function page_of(index)
  return math.floor((index - 1) / PAGE)
end

local function get_field(record, name)
  local fields = record.fields or {}
  record.fields = fields
  if fields[name] == nil then
    fields[name] = record.is_hash and read("HGET", record.index, name)
  end
  return fields[name]
end

-- It is written when the record is saved; `false` deletes it.
local function set_field(record, name, text)
  record.fields, record.changes = record.fields or {}, record.changes or {}
  record.fields[name], record.changes[name] = text, text
end

local function get_page(state, page)
  local name = format("%d.%d", state.id, page)
  local text = get_field(state.record, name)
  return text and #text == PAGE * ENTRY_SIZE and text or fail("damaged", state.record.index), name
end

function PAGED.get(state, index)
  local text, offset = state.tail, index - state.base - 1
  if offset < 0 then
    text, offset = get_page(state, page_of(index)), (index - 1) % PAGE
  end
  local a, b, serial = unpack_from(ENTRY, text, offset * ENTRY_SIZE + 1)
  if a > MAX + 1 or b > MAX or serial > MAX then
    fail("damaged", state.record.index)
  end
  return a, b, serial
end

function PAGED.put(state, index, a, b, serial)
  local text, name, offset = state.tail, nil, index - state.base - 1
  if offset < 0 then
    offset, text, name = (index - 1) % PAGE, get_page(state, page_of(index))
  end
  text = sub(text, 1, offset * ENTRY_SIZE) .. pack(ENTRY, a, b, serial) .. sub(text, (offset + 1) * ENTRY_SIZE + 1)
  if name then
    set_field(state.record, name, text)
  else
    state.tail = text
  end
end

function PAGED.push(state, a, b, serial)
  state.tail, state.last = state.tail .. pack(ENTRY, a, b, serial), state.last + 1
end

-- Removes the last entry. A log keeps one that is in a page, as discounts may cover that.
function PAGED.pop(state)
  if state.last == state.base then
    local text, name = get_page(state, page_of(state.last))
    set_field(state.record, name, false)
    state.tail, state.base = text, state.base - PAGE
  end
  state.tail, state.last = sub(state.tail, 1, -ENTRY_SIZE - 1), state.last - 1
end

function PAGED.can_pop(state)
  return state.last > state.base
end

-- A refund lowers the running total of every later entry of a log. Whole pages are not rewritten for that: they
-- are split into aligned blocks of 1, 2, 4 and so on, and each block gets a discount. `depth` sizes are in use.

local function discount_name(state, level, page)
  return format("%d.%d.%d", state.id, level, math.floor(page / 2 ^ level))
end

local function get_discount(state, level, page)
  local name = discount_name(state, level, page)
  return number(get_field(state.record, name) or 0, state.record.index), name
end

function PAGED.total(state, index)
  local _, total = PAGED.get(state, index)
  for level = 0, index <= state.base and state.depth - 1 or -1 do
    total = total_minus(total, (get_discount(state, level, page_of(index))))
  end
  return total
end

function PAGED.lower(state, index, permits)
  local function rewrite(from, upto)
    for each = from, upto do
      local expires, total, serial = PAGED.get(state, each)
      PAGED.put(state, each, expires, total_minus(total, permits), serial)
    end
  end
  rewrite(max(index, state.base + 1), state.last)
  if index > state.base then
    return
  end
  local page, pages = page_of(index) + 1, state.base / PAGE
  rewrite(index, page * PAGE)
  while page < pages do
    local level = 0
    while page % 2 ^ (level + 1) == 0 and page + 2 ^ (level + 1) <= pages do
      level = level + 1
    end
    local discount, name = get_discount(state, level, page)
    set_field(state.record, name, format("%d", total_plus(discount, permits)))
    page, state.depth = page + 2 ^ level, max(state.depth, level + 1)
  end
end

-- Removes the entries before this one.
function PAGED.drop(state, index)
  local base = state.base
  for page = page_of(state.first), base > 0 and page_of(min(index, base + 1)) - 1 or -1 do
    set_field(state.record, format("%d.%d", state.id, page), false)
    for level = 0, state.depth - 1 do
      if (page + 1) % 2 ^ level == 0 then
        set_field(state.record, discount_name(state, level, page), false)
      end
    end
  end
  if index > base then
    state.tail, state.last = sub(state.tail, (index - base - 1) * ENTRY_SIZE + 1), state.last - index + 1
    state.first, state.base, state.depth = 1, 0, 0
  else
    state.first = index
  end
end

local function fill_pages(state)
  local from = 1
  while state.last - state.base >= LONG_TAIL do
    local text = sub(state.tail, from, from + PAGE * ENTRY_SIZE - 1)
    set_field(state.record, format("%d.%d", state.id, state.base / PAGE), text)
    from, state.base = from + #text, state.base + PAGE
  end
  state.tail = sub(state.tail, from)
end

-- Each rule is the core's policy of the same name, with these functions of a state:
--   clear(state)                  makes it fresh, given that it has no entries
--   advance(state)                brings it up to `state.now`
--   used(state), remaining(state), fresh_in(state), wait(state, cost)
--   charge(state, cost, serial, delay), give(state, permits, serial), refund(state, permits, grant)
--   absorb(state, other)          adds the usage of a state with the same `per` and `segments`
--   convert(state, limit)         changes it for another `per` or `segments`, as `reconfigure` does
--   read(state, text, position), write(state, extra_size)    its stored form: see layouts.lua
-- and optionally can_reserve(state, delay), debit(state, permits, serial, grant) and release(state, grant).
-- The simple policies' rules are beside their Rust files, in src/policy.
local RULES = {}
