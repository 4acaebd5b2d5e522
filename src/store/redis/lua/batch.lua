-- The script's arguments, its clock and its reply.

local format, match, sub = string.format, string.match, string.sub
local call, try_call = redis.call, redis.pcall

local NAME_KEY, ONCE_KEY = 1, 2
local LIMITS, BATCH = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])

local server_time = call("TIME")
local SERVER_NOW = server_time[1] * 1e6 + server_time[2]
local NOW = tonumber(ARGV[4]) or SERVER_NOW
-- A caller's own clock may stand still, and keys must not expire meanwhile.
local GRACE_MS = tonumber(ARGV[4]) and 3600000 or 1

local function lifetime(ends_in)
  return format("%d", millis(ends_in) + GRACE_MS)
end

-- MGET takes a key of the wrong type for a missing one, and GETRANGE an empty one.
local function is_missing(key_index)
  return call("EXISTS", KEYS[key_index]) == 0
end

-- A quick path decides on a chain of one rule without building rules or records. It answers and stores
-- just what `CALLS.decide` would, and leaves to that all that is out of the ordinary: a pause, a ration,
-- a changed definition, a probe, a clock that has stepped back, and bad state. `QUICK[rule]()` returns,
-- if it can take the batch, a function of a call's keys and costs that returns the reply or nothing.
local QUICK = {}
local NOW_TEXT = format("%d", NOW)
local GRANTED_NOW = "[" .. NOW_TEXT .. ",0"

-- The server's time, and then each call's reply, as JSON.
local REPLIES = { format("%d", math.floor(SERVER_NOW / 1000)) }

local function joined_replies()
  return "[" .. table.concat(REPLIES, ",") .. "]"
end
