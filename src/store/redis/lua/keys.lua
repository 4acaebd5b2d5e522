
-- What every call beyond the fast path needs: reading keys, failing, the name's pause, and second deliveries.

-- The name's own key stands in for one that a call does not have.
local function is_within_reach(index)
  return NAMES[index] ~= NAMES[NAME_KEY] and (not STEP or STEP.here == index)
end

-- The whole script runs anew for each batch, so what few calls need is built on demand.
local function on_demand(build)
  local built
  return function()
    built = built or build()
    return built
  end
end

-- Fails the running call, and no other.
local function fail(problem, index)
  error(format("%s %d", problem, index or 0), 0)
end

local function refuse_text(text, index, version)
  fail((tonumber(match(text, "^(%d+) ")) or 0) > version and "newer" or "damaged", index)
end

local function number(digits, index)
  local value = tonumber(digits)
  return value and value <= MAX and value or fail("damaged", index)
end

local function is_wrong_type(reply)
  if type(reply) == "table" and reply.err then
    return string.find(reply.err, "WRONGTYPE", 1, true) or error(reply.err, 0)
  end
end

local function read(command, index, ...)
  local reply = try_call(command, NAMES[index], ...)
  return is_wrong_type(reply) and fail("damaged", index) or reply
end

-- A command takes only so many arguments.
local function call_in_parts(command, key, list, from)
  for start = from, #list, 1000 do
    call(command, key, spread(list, start, min(start + 999, #list)))
  end
end

-- The name's pause is where version 1 has it, so that it holds the processes of both.
local name_paused_until
local function name_pause()
  if not name_paused_until then
    local text = FETCHED[NAME_KEY] or (has_other_types and read("GET", NAME_KEY))
    name_paused_until = text and number(match(text, "^1 (%d+)$") or refuse_text(text, NAME_KEY, 1), NAME_KEY) or 0
  end
  return name_paused_until > NOW and name_paused_until - NOW or 0
end

-- A client may send a script again if its reply is lost. Calls that give permits back run only in the
-- first delivery, and only before the deadline until which that is remembered.
local DEADLINE_MS = tonumber(ARGV[3]) or 0
local delivery = DEADLINE_MS <= SERVER_MS and "late"
local function delivered()
  if not delivery then
    local left = format("%d", DEADLINE_MS - SERVER_MS + 1)
    delivery = call("SET", NAMES[ONCE_KEY], "2", "NX", "PX", left) and "first" or "again"
  end
  return delivery
end

local function is_first_delivery()
  return delivered() == "late" and fail("late") or delivery == "first"
end

-- Each takes a call's arguments, and returns its reply as JSON.
local CALLS = {}
local DONE = "[]"
