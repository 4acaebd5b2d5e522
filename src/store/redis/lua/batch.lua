
-- The script's arguments, its clock, and its keys. Times are microseconds.

local format, match, sub = string.format, string.match, string.sub
local pack, unpack_from = string.pack or struct.pack, string.unpack or struct.unpack
local spread = table.unpack or unpack
local call, try_call = redis.call, redis.pcall

local LIMITS, BATCH = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])

local server_time = call("TIME")
local SERVER_NOW = server_time[1] * 1e6 + server_time[2]
local SERVER_MS = math.floor(SERVER_NOW / 1000)
local NOW = tonumber(ARGV[4]) or SERVER_NOW
-- A caller's own clock may stand still, and keys must not expire meanwhile.
local GRACE_MS = tonumber(ARGV[4]) and 3600000 or 2

-- Only in a slot that is moving: see moving.lua.
local STEP = ARGV[5] and ARGV[5] ~= "" and cjson.decode(ARGV[5])

-- In a cluster one key is declared and all are arguments, so that the script runs even if their slot is moving.
local NAMES = KEYS
if ARGV[6] then
  -- A client may put a prefix of its own before declared keys.
  local lead = sub(KEYS[1], 1, #KEYS[1] - #ARGV[5 + (STEP and STEP.here or 1)])
  if match(lead, "^[^{]*{}") then
    return { err = "CROSSSLOT the client's key prefix has an empty hash tag" }
  end
  NAMES = {}
  for index = 6, #ARGV do
    NAMES[index - 5] = lead .. ARGV[index]
  end
end

-- After these two come so many records for each call, and then so many keys of version 1 for each.
local NAME_KEY, ONCE_KEY = 1, 2
local RECORDS, OLDS = 1, 1
for at = 1, #LIMITS do
  local limit = LIMITS[at]
  RECORDS, OLDS = max(RECORDS, limit.record), max(OLDS, limit.old, limit.bare)
end
local LAST_RECORD = ONCE_KEY + #BATCH * RECORDS
-- The indexes just before those of the running call.
local record_base, old_base

-- The name's own key stands in for one that a call does not have.
local function is_within_reach(index)
  return NAMES[index] ~= NAMES[NAME_KEY] and (not STEP or STEP.here == index)
end

local function lifetime(ends_in)
  return format("%d", (ends_in - ends_in % 1000) / 1000 + GRACE_MS)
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

-- The strings up to the last record, by index; and what the batch has since put in their place, by name.
local FETCHED, WRITTEN = {}, {}
-- Whether some key may be of version 1, and whether one that was not fetched may exist as another type.
local has_olds, has_other_types = true, true

-- Returns false if the slot is moving. ONCE_KEY does not exist yet, so both nodes then refuse the command.
local function prefetch()
  FETCHED = try_call("MGET", spread(NAMES, 1, LAST_RECORD))
  if FETCHED.err then
    return not (match(FETCHED.err, "non local") or match(FETCHED.err, "rehashing")) and error(FETCHED.err, 0)
  end
  local others = call("EXISTS", spread(NAMES))
  for index = 1, LAST_RECORD do
    others = FETCHED[index] and others - 1 or others
  end
  local olds = others > 0 and call("EXISTS", spread(NAMES, LAST_RECORD + 1)) or 0
  has_olds, has_other_types = olds > 0, others > olds
  return true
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
