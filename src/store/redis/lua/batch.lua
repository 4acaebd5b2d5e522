
-- The script's arguments, its clock, and its keys. Times are microseconds.

local format, match, sub = string.format, string.match, string.sub
local pack, unpack_from = string.pack or struct.pack, string.unpack or struct.unpack
local spread = table.unpack or unpack
local call, try_call = redis.call, redis.pcall

local LIMITS, BATCH = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])
-- A 0 repeats the call before, on other keys.
for at = 2, #BATCH do
  BATCH[at] = BATCH[at] == 0 and BATCH[at - 1] or BATCH[at]
end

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

local function lifetime(ends_in)
  return format("%d", (ends_in - ends_in % 1000) / 1000 + GRACE_MS)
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

-- The server's time in milliseconds, and then each call's reply, as JSON.
local REPLIES = { format("[%d", SERVER_MS) }
