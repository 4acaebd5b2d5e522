-- The quick path for chains of fixed windows, which named limiters are.

-- The limits in the order in which they are stored, with what is needed to read and write each.
local function windows_in_order(keys)
  local windows = {}
  for at, limit in ipairs(LIMITS) do
    local middle, label = format(" 0 0 0 %d ", limit.per), " " .. limit.label .. ";"
    local floor = "( [1-8][0-9]*" .. string.gsub(label, "%p", "%%%0") .. ")()"
    limit.at, limit.middle, limit.ending = at, middle, label
    -- A range is matched faster than `%d`.
    limit.pattern = "^(" .. middle .. "([0-9]+) )([1-9][0-9]*)" .. floor
    windows[at] = limit
  end
  table.sort(windows, function(a, b)
    return keys[a.at] < keys[b.at] or (keys[a.at] == keys[b.at] and a.label < b.label)
  end)
  for place, window in ipairs(windows) do
    window.is_last = not windows[place + 1] or keys[windows[place + 1].at] ~= keys[window.at]
  end
  return windows
end

-- Gives each window its `count`, the time `left` and the text `before` and `after` the count. Returns
-- the next serial, or nothing if the call is out of the ordinary.
local function read_windows(windows, texts, keys, costs)
  local serial, position, stamp = NOW, 1, nil
  for place = 1, #windows do
    local window = windows[place]
    local text, left, count = texts[keys[window.at]], 0, 0
    if costs[window.at] <= 0 or text == nil then
      return
    elseif text then
      -- A stamp is the version, a time and a serial. Windows that were changed together have the same one.
      if not stamp or sub(text, position, position + #stamp - 1) ~= stamp then
        local changed, last
        stamp, changed, last = match(text, "^(1 ([0-9]+) ([0-9]+))", position)
        if not stamp or changed + 0 > NOW then
          return
        end
        serial = max(serial, last + 1)
      end
      local before, ends, digits, after, next_position = match(text, window.pattern, position + #stamp)
      if not before or #after - #window.ending > 17 or (window.is_last and next_position <= #text) then
        return
      end
      left, count, window.before, window.after = ends - NOW, digits + 0, before, after
      position = window.is_last and 1 or next_position
      if left > MAX - NOW or count > MAX or serial > MAX then
        return
      elseif left <= 0 then
        left, count = 0, 0
      end
    elseif window.is_last and not is_missing(keys[window.at]) then
      return
    end
    window.left, window.count = left, count
  end
  return serial
end

local function charge_windows(windows, texts, keys, costs, serial, stamp)
  local text, longest, has_new = "", 0, false
  for place = 1, #windows do
    local window = windows[place]
    if window.count == 0 then
      local ends = window.fromFirstHit and NOW + window.per or window_end(NOW, window.per)
      window.before, window.after = format("%s%d ", window.middle, ends), format(" %d%s", serial, window.ending)
      window.left, has_new = ends - NOW, true
    end
    window.count = window.count + costs[window.at]
    text = text .. stamp .. window.before .. format("%d", window.count) .. window.after
    longest = window.left > longest and window.left or longest
    if window.is_last then
      local key_index = keys[window.at]
      if has_new or serial >= NOW + longest or #text < #texts[key_index] then
        call("SET", KEYS[key_index], text, "PX", lifetime(max(longest, serial + 1 - NOW)))
      else
        -- This keeps the expiry, and is quicker than SET.
        call("SETRANGE", KEYS[key_index], "0", text)
      end
      texts[key_index], text, longest, has_new = text, "", 0, false
    end
  end
end

local function decide_windows(windows, texts, keys, costs)
  local serial = read_windows(windows, texts, keys, costs)
  if not serial then
    return
  end
  local passes, reply = true, "[0,0"
  for at = 1, #LIMITS do
    passes = passes and costs[at] <= LIMITS[at].limit - LIMITS[at].count
  end
  if passes then
    local serial_text = serial == NOW and NOW_TEXT or format("%d", serial)
    charge_windows(windows, texts, keys, costs, serial, "1 " .. NOW_TEXT .. " " .. serial_text)
    reply = "[" .. serial_text .. ",0"
  end
  for at = 1, #LIMITS do
    local window = LIMITS[at]
    local room, fresh_in = window.limit - window.count, millis(window.left)
    if costs[at] <= room then
      reply = format("%s,%d,%d,0,0", reply, room, fresh_in)
    else
      reply = format("%s,%d,%d,%d,0", reply, max(room, 0), fresh_in, fresh_in)
    end
  end
  return reply .. "]"
end

function QUICK.fixed()
  -- A command takes only so many arguments.
  if #KEYS <= 1000 then
    local windows, texts = windows_in_order(BATCH[1][2]), call("MGET", unpack(KEYS))
    return function(keys, costs)
      return decide_windows(windows, texts, keys, costs)
    end
  end
end
