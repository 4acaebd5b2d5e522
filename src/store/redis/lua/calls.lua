-- What a caller can ask for. Each function takes a call's arguments and returns its reply as JSON.
-- `keys` has, for each limit, the index in KEYS of its record, or 0 to leave the limit out.

local DONE = "[]"
local CALLS = {}
local records, built_rules = {}, {}

for _, limit in ipairs(LIMITS) do
  built_rules[limit.rule] = built_rules[limit.rule] or RULES[limit.rule]()
  limit.rule = built_rules[limit.rule]
end

-- Where `records` has the record of a limit in a key.
local function place_of(at, key_index)
  return key_index * #LIMITS + at
end

-- All are read before any is changed, so that a damaged one leaves the others as they are.
local function open(keys)
  local opened = {}
  for at = 1, #LIMITS do
    local place = place_of(at, keys[at])
    if keys[at] > 0 then
      records[place] = records[place] or read_record(LIMITS[at], keys[at])
    end
    opened[at] = records[place] or false
  end
  return opened
end

-- Notes a change to these records, and returns its serial: the time, or just above their last serials.
local function stamp(opened)
  local serial = NOW
  for at = 1, #opened do
    serial = max(serial, opened[at] and opened[at].serial + 1 or 0)
  end
  for at = 1, #opened do
    if opened[at] then
      opened[at].serial, opened[at].is_changed = serial, true
    end
  end
  return serial
end

local function change_each(keys, change)
  local opened = open(keys)
  local serial = stamp(opened)
  for at = 1, #opened do
    if opened[at] then
      change(opened[at], opened[at].rule, at, serial)
    end
  end
  return DONE
end

-- A client may send a script again if its reply is lost. Calls that give permits back run only in the
-- first delivery, and only before the deadline until which that is remembered.
local delivery
local function delivered()
  if not delivery then
    local left = (tonumber(ARGV[3]) or 0) - math.floor(SERVER_NOW / 1000)
    if left <= 0 then
      delivery = "late"
    else
      delivery = call("SET", KEYS[ONCE_KEY], VERSION, "NX", "PX", format("%d", left + 1)) and "first" or "again"
    end
  end
  return delivery
end

local function once(act)
  if delivered() == "late" then
    fail("late", 0)
  elseif delivery == "first" then
    act()
  end
  return DONE
end

local name_paused_until
local function name_pause()
  if not name_paused_until then
    local text = read("GET", NAME_KEY) or "1 0"
    name_paused_until = number(match(text, "^1 (%d+)$") or refuse_text(text, NAME_KEY), NAME_KEY)
  end
  return name_paused_until - NOW
end

-- The time until a record can admit a cost, and whether a pause is part of that. A cost of -1 passes it by.
local function obstacle(record, cost)
  local paused_until, wait = record.paused_until, 0
  if cost >= 0 then
    cost = max(cost, 1)
    wait = record.rule.wait(record, cost)
    if cost > record.ration then
      paused_until = max(paused_until, record.ration_until)
    end
  end
  return max(wait, paused_until - record.now), paused_until > record.now
end

-- The permits that a record has left, within its ration.
local function available(record)
  local remaining = record.rule.remaining(record)
  return record.ration_until > record.now and min(remaining, record.ration) or remaining
end

local function readings(grant, opened, costs)
  local reply = format("[%d,%d", grant, millis(name_pause()))
  for at = 1, #opened do
    local record = opened[at]
    if record then
      local wait, is_paused = obstacle(record, costs and costs[at] or -1)
      local remaining, fresh_in = available(record), record.rule.fresh_in(record)
      reply = format("%s,%d,%d,%d,%d", reply, remaining, millis(fresh_in), millis(wait), is_paused and 1 or 0)
    else
      reply = reply .. ",0,0,0,0"
    end
  end
  return reply .. "]"
end

local function debit(record, permits, serial, grant)
  (record.rule.debit or record.rule.charge)(record, permits, serial, grant)
end

function CALLS.decide(keys, costs)
  local opened = open(keys)
  local passes = name_pause() <= 0
  for at = 1, #opened do
    local record = opened[at]
    passes = passes and obstacle(record, costs[at]) <= 0
    -- A bucket that starts low begins to refill at its first use, even if that is refused.
    record.is_changed = record.is_changed or (record.limit.initial and not record.is_stored)
  end
  if not passes then
    return readings(0, opened, costs)
  end
  local serial = stamp(opened)
  for at = 1, #opened do
    local record, cost = opened[at], costs[at]
    if cost > 0 then
      record.ration = max(record.ration - cost, 0)
      record.rule.charge(record, cost, serial)
    end
  end
  return readings(serial, opened, costs)
end

-- Decides on copies that are then thrown away.
function CALLS.peek(keys, costs)
  local kept = records
  for at, record in ipairs(open(keys)) do
    write_record(record)
    kept[place_of(at, keys[at])] = nil
  end
  records = {}
  local worked, reply = pcall(CALLS.decide, keys, costs)
  records = kept
  return worked and reply or error(reply, 0)
end

function CALLS.statistics(keys)
  return readings(0, open(keys))
end

function CALLS.settle(keys, grant, charged, real)
  return change_each(keys, function(record, rule, at, serial)
    local excess = real[at] < 0 and 0 or real[at] - max(charged[at], 0)
    if excess > 0 and delivered() ~= "again" then
      debit(record, excess, serial, grant)
    elseif excess < 0 and delivered() == "first" then
      rule.refund(record, -excess, grant)
    end
  end)
end

function CALLS.refund(keys, grant, charged)
  return change_each(keys, function(record, rule, at)
    if charged[at] > 0 and delivered() == "first" then
      rule.refund(record, charged[at], grant)
    end
    if rule.release then
      rule.release(record, grant)
    end
  end)
end

function CALLS.release(keys, grant)
  return change_each(keys, function(record, rule)
    if rule.release then
      rule.release(record, grant)
    end
  end)
end

function CALLS.renew(keys, grant)
  for _, record in ipairs(open(keys)) do
    if record and not record.rule.holds.find(record, grant) then
      return "[0]"
    end
  end
  change_each(keys, function(record, rule)
    rule.holds.renew(record, grant)
  end)
  return format("[%d]", grant)
end

function CALLS.adjust(keys, delta)
  local function apply()
    return change_each(keys, function(record, rule, _, serial)
      if delta < 0 then
        debit(record, -delta, serial, 0)
      elseif delta > 0 then
        rule.give(record, delta, serial)
      end
    end)
  end
  return delta > 0 and once(apply) or apply()
end

-- A time with no ration is a hold: the record is rationed to what remains, and not drained.
function CALLS.correct(keys, remaining, rations, ration_times)
  return change_each(keys, function(record, rule, at, serial)
    local excess = remaining[at] < 0 and 0 or rule.remaining(record) - remaining[at]
    if rations[at] < 0 and ration_times[at] > 0 then
      if available(record) > remaining[at] then
        record.ration, record.ration_until = remaining[at], record.now + ration_times[at]
      end
    elseif excess > 0 then
      debit(record, excess, serial, 0)
    end
    -- A second delivery would fill the ration again.
    if rations[at] >= 0 and delivered() == "first" then
      record.ration, record.ration_until = rations[at], max(record.ration_until, record.now + ration_times[at])
    end
  end)
end

function CALLS.pause(keys, duration)
  return change_each(keys, function(record)
    record.paused_until = max(record.paused_until, record.now + duration)
  end)
end

function CALLS.resume(keys)
  return once(function()
    change_each(keys, function(record)
      record.paused_until = 0
    end)
  end)
end

CALLS["pause-all"] = function(_, duration)
  if duration > max(name_pause(), 0) then
    name_paused_until = NOW + duration
    call("SET", KEYS[NAME_KEY], format("1 %d", name_paused_until), "PX", lifetime(duration))
  end
  return DONE
end

CALLS["resume-all"] = function()
  return once(function()
    name_paused_until = 0
    call("DEL", KEYS[NAME_KEY])
  end)
end

-- Forgets usage, even if it is damaged. Pauses stay.
function CALLS.reset(keys)
  return once(function()
    local olds = {}
    for at, key_index in ipairs(keys) do
      if key_index > 0 then
        local was_read, old = true, records[place_of(at, key_index)]
        if not old then
          was_read, old = pcall(read_record, LIMITS[at], key_index)
        end
        olds[at] = was_read and old
      end
    end
    for at, old in pairs(olds) do
      call("DEL", KEYS[keys[at]])
      local new = read_record(LIMITS[at], keys[at])
      if old then
        new.serial, new.paused_until, new.is_changed = old.serial, old.paused_until, true
        new.ration, new.ration_until = old.ration, old.ration_until
      end
      records[place_of(at, keys[at])] = new
    end
  end)
end

-- Here `keys` is any list of indexes.
function CALLS.delete(keys)
  return once(function()
    for _, key_index in ipairs(keys) do
      for at = 1, #LIMITS do
        records[place_of(at, key_index)] = nil
      end
      call("DEL", KEYS[key_index])
    end
  end)
end

-- One step through the name's records. It replies with the next cursor, then each one's "id:key".
function CALLS.scan(_, cursor)
  local prefix = KEYS[NAME_KEY] .. ":"
  local step = call("SCAN", cursor, "MATCH", string.gsub(prefix, "[%[%]%*%?\\]", "\\%0") .. "*", "COUNT", 1000)
  local reply = { step[1] }
  for index, key in ipairs(step[2]) do
    reply[index + 1] = string.sub(key, #prefix + 1)
  end
  return cjson.encode(reply)
end
