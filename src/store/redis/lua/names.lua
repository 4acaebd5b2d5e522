
-- The calls on a whole name.

local function add_name_calls()
  -- Beyond so many members, those that would be forgotten first go early.
  local MAX_MEMBERS = 320

  CALLS["pause-all"] = function(_, duration)
    if duration > name_pause() then
      name_paused_until = add(NOW, duration)
      call("SET", NAMES[NAME_KEY], format("1 %d", name_paused_until), "PX", lifetime(duration))
    end
    return DONE
  end

  CALLS["resume-all"] = function()
    if is_first_delivery() then
      name_paused_until = 0
      call("DEL", NAMES[NAME_KEY])
    end
    return DONE
  end

  -- One step through the records of both versions. It replies with the next cursor, and then for each its version
  -- and what follows the name.
  function CALLS.scan(_, cursor)
    local prefix, tag = match(NAMES[NAME_KEY], "^(.*:v)1(:{.*})")
    local function escaped(text)
      return (string.gsub(text, "[%[%]%*%?\\]", "\\%0"))
    end
    local pattern = escaped(prefix) .. "[12]" .. escaped(tag) .. (LIMITS[1].rule == "counter" and "#*" or ":*")
    local step = call("SCAN", cursor, "MATCH", pattern, "COUNT", "1000")
    local reply = { step[1] }
    for at, key in ipairs(step[2]) do
      reply[at + 1] = sub(key, #prefix + 1, #prefix + 1) .. sub(key, #prefix + #tag + 2)
    end
    return cjson.encode(reply)
  end

  -- The name's definition is in a hash, with a field "KIND PER NAME" for each recent member that holds the time
  -- at which it is forgotten and its description. A call gives each member as a list of those four.

  local function read_members(key)
    local fields, members = try_call("HGETALL", key), {}
    if is_wrong_type(fields) then
      return nil
    end
    for at = 1, #fields, 2 do
      local kind, per, name = match(fields[at], "^(%S+) (%d+) (%S*)$")
      local ends, text = match(fields[at + 1], "^(%d+) (.*)$")
      if kind and ends then
        members[#members + 1] = { kind, per, name, text, field = fields[at], ends = tonumber(ends) }
      end
    end
    table.sort(members, function(a, b)
      return a.ends > b.ends or (a.ends == b.ends and a.field < b.field)
    end)
    return members
  end

  -- No member is forgotten before that of an earlier definition, or an idle process would find its own unknown.
  function CALLS.define(_, members, definition, lasts)
    local key, fields = NAMES[record_base + 1], { "definition", definition }
    local known = read_members(key)
    local ends = max(add(NOW, lasts), known and known[1] and known[1].ends or 0)
    if not known then
      call("DEL", key)
    end
    for at, member in ipairs(known or {}) do
      if member.ends <= NOW or at > MAX_MEMBERS then
        call("HDEL", key, member.field)
      end
    end
    for _, member in ipairs(members) do
      fields[#fields + 1], fields[#fields + 2] = table.concat(member, " ", 1, 3), format("%d %s", ends, member[4])
    end
    call_in_parts("HSET", key, fields, 1)
    call("PEXPIRE", key, lifetime(ends - NOW))
    return DONE
  end

  -- Replies with the descriptions of the known members if none of these is among them, and else with none.
  function CALLS.known(_, members)
    local texts = {}
    for _, known in ipairs(read_members(NAMES[record_base + 1]) or {}) do
      for _, member in ipairs(known.ends > NOW and members or {}) do
        if member[1] == known[1] and (member[2] == known[2] or (member[3] ~= "" and member[3] == known[3])) then
          return DONE
        end
      end
      texts[#texts + 1] = known.ends > NOW and known[4] or nil
    end
    return texts[1] and cjson.encode(texts) or DONE
  end
end
