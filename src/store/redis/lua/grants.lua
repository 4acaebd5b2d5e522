
-- The fast path: grants on one plain record that leave room for the same cost again, and the refusals of a lone fixed
-- window or bucket. It answers and stores just what `CALLS.decide` would, and leaves all else to that. If it can take
-- the whole batch, the script ends here, before it has built anything more.
--
-- Each of these charges the state at a position of a record's text, or a new one if there is no text. It returns
-- what remains, the time until fresh, where the next state starts, and up to three pieces of text; or nothing.
-- A refusal is false, the text of its three numbers, and where the next state starts.

local function grant_window(limit, text, position, cost, serial)
  local label, id, size, at, ends, count, floor = limit.label, limit.at, 0, 0, 0, 0, 0
  if text then
    label, id, size, at, ends, count, floor, position = unpack_from(limit.layout, text, position)
    if label ~= limit.label or size > 0 or at > NOW or ends > MAX or count > MAX or floor > MAX then
      return
    end
  end
  if ends <= NOW or count == 0 then
    if limit.calendar then
      return
    end
    ends, count, floor = limit.rule == "fixed" and window_end(NOW, limit.per) or NOW + limit.per, 0, serial
  elseif count + cost > limit.limit and count <= limit.limit and cost <= limit.limit then
    return false, format("%d,%d,%d", limit.limit - count, ends - NOW, ends - NOW), position
  end
  return limit.limit - count - cost, ends - NOW, position,
    pack(limit.layout, label, id, 0, NOW, ends, count + cost, floor)
end

local function grant_weighted(limit, text, position, cost, serial)
  local label, id, size, at, ends, count, floor, previous, previous_floor = limit.label, limit.at, 0, 0, 0, 0, 0, 0, 0
  local per = limit.per
  if text then
    label, id, size, at, ends, count, floor, previous, previous_floor, position =
      unpack_from(limit.layout, text, position)
    if label ~= limit.label or size > 0 or at > NOW or max(ends, count, floor, previous, previous_floor) > MAX then
      return
    end
  end
  if ends <= NOW then
    previous, previous_floor, count, ends = NOW - ends < per and count or 0, floor, 0, window_end(NOW, per)
  end
  floor, count = count == 0 and serial or floor, count + cost
  local weight = previous > 0 and scale(previous, min(ends - NOW, per), per) or 0
  return limit.limit - count - weight, ends - NOW + per + 1 - scale_up(1, per, count), position,
    pack(limit.layout, label, id, 0, NOW, ends, count, floor, previous, previous_floor)
end

local function grant_bucket(limit, text, position, cost, serial)
  local per, rate, label, id, size, at = limit.per, limit.limit, limit.label, limit.at, 0, NOW
  local stored_rate, floor, owed, part, top, top_part, first, base, last, start = rate, 0, 0, 0, 0, 0, 1, 0, 0, 1
  if text then
    label, id, size, at, stored_rate, floor, owed, part, top, top_part, first, base, last, start =
      unpack_from(limit.layout, text, position)
    position = start + last * ENTRY_SIZE
    local is_plain = label == limit.label and size == 0 and at <= NOW and first == 1 and base == 0
    local is_sound = floor <= MAX and owed <= MAX and top <= MAX and part < per and top_part < per
    if not (is_plain and is_sound and stored_rate == rate and position <= #text + 1) then
      return
    end
    local gained, gained_part = scale(NOW - at, rate, per)
    owed, part = minus(owed, part, gained, gained_part, per)
  end
  local room, marks, mark = limit.burst - owed - (part > 0 and 1 or 0), nil, nil
  if cost > room and room >= 0 and cost <= limit.burst and rate > 0 then
    local fresh_in, wait = scale_up(owed, per, rate, part), scale_up(owed - (limit.burst - cost), per, rate, part)
    return false, format("%d,%d,%d", room, fresh_in, wait), position
  elseif owed == 0 and part == 0 then
    floor, last = serial, 0
  else
    while last > 0 and (top > owed or (top == owed and top_part >= part)) do
      local step, step_part = unpack_from(ENTRY, text, start + (last - 1) * ENTRY_SIZE)
      if step > MAX then
        return
      end
      last, top, top_part = last - 1, minus(top, top_part, step, step_part, per)
    end
    local step, step_part = owed, part
    if last > 0 then
      marks, step, step_part = sub(text, start, start + last * ENTRY_SIZE - 1), minus(owed, part, top, top_part, per)
    end
    mark, top, top_part, last = pack(ENTRY, step, step_part, serial), owed, part, last + 1
  end
  owed = owed + cost
  if last < LONG_TAIL and rate > 0 and not limit.initial then
    return room - cost, scale_up(owed, per, rate, part), position,
      pack(limit.layout, label, id, 0, NOW, rate, floor, owed, part, top, top_part, 1, 0, last), marks, mark
  end
end

local function grant_log(limit, text, position, cost, serial)
  local label, id, size, at, floor, before, total, oldest, newest = limit.label, limit.at, 0, 0, 0, 0, 0, 0, 0
  local per, depth, first, base, last, start = limit.per, 0, 1, 0, 0, 1
  if text then
    label, id, size, at, floor, before, total, oldest, newest, depth, first, base, last, start =
      unpack_from(limit.layout, text, position)
    position = start + last * ENTRY_SIZE
    local is_plain = label == limit.label and size == 0 and at <= NOW and depth == 0 and first == 1 and base == 0
    if not (is_plain and floor <= MAX and before <= total and total <= MAX - cost and position <= #text + 1) then
      return
    end
  end
  while last > 0 and oldest <= NOW do
    local expires, through = unpack_from(ENTRY, text, start)
    oldest = expires
    if expires <= NOW then
      before, start, last = through, start + ENTRY_SIZE, last - 1
    end
  end
  local expires, kept = segment_start(NOW, 0, per, limit.segments) + per, last
  if last > 0 then
    local last_expires, _, last_serial = unpack_from(ENTRY, text, position - ENTRY_SIZE)
    if last_expires > expires or last_serial > MAX or oldest > MAX then
      return
    elseif last_expires == expires then
      kept, serial = last - 1, last_serial
    end
  else
    oldest = expires
  end
  if kept + 1 < LONG_TAIL and before <= total and (last > 0 or before == total) then
    total = total + cost
    return limit.limit - (total - before), expires - NOW, position,
      pack(limit.layout, label, id, 0, NOW, floor, before, total, oldest, expires, 0, 1, 0, kept + 1),
      kept > 0 and sub(text, start, start + kept * ENTRY_SIZE - 1), pack(ENTRY, expires, total, serial)
  end
end

local STEADY = {}

-- A key whose plan stays as it is has a note that says no more than that: see notes.lua. Returns the plan's numbers,
-- the note and where the state starts, or nothing. The offsets of a zone are those of when the window opened.
local function steady_plan(member, plan, text, position)
  local key = plan .. ":" .. member.at
  local numbers = STEADY[key]
  if not numbers then
    numbers = numbers_under(member, plan, "")
    local more = numbers.calendar and format(" %d 1 %d", numbers.own_limit, numbers.calendar_id)
      or numbers.own_limit > 0 and format(" %d", numbers.own_limit)
      or numbers.burst and numbers.has_own_rate and " 1"
    numbers.note = format("=%d%s:", numbers.per, more or "") .. (match(plan, "^.*,") or "")
    numbers.kept, STEADY[key] = numbers.calendar and calendar_memory(numbers.per) or 0, numbers
  end
  if not text then
    return numbers, numbers.note .. match(plan, "[^,]*$") .. ";", position
  end
  local after = position + #numbers.note
  local stop = sub(text, position, after - 1) == numbers.note and string.find(text, ";", after, true)
  if stop and (plan ~= "" or stop == after) then
    return numbers, sub(text, position, stop), stop + 1
  end
end

local GRANTED_NOW = format("[%d,0,0", NOW)

-- Returns how many calls it has answered.
local function grant_quickly()
  local grants = { fixed = grant_window, weighted = grant_weighted, bucket = grant_bucket, log = grant_log }
  grants["first-hit"], grants.counter, grants.segmented = grant_window, grant_window, grant_log
  local pieces, concat = {}, table.concat
  for at = 1, #BATCH do
    local asked = BATCH[at]
    local key, costs, plans = NAMES[ONCE_KEY + at], asked[3], asked[5]
    local text, position = WRITTEN[key] or FETCHED[ONCE_KEY + at], HEADER_SIZE + 1
    if asked[1] ~= "decide" or asked[2] ~= "" or (text and #text < HEADER_SIZE) then
      return at - 1
    end
    local last = 0
    if text then
      local version, size, rest_until
      version, size, last, rest_until = unpack_from(HEADER, text)
      if version ~= "2 " or size ~= #text or last >= MAX or rest_until > 0 then
        return at - 1
      end
    end
    local serial = last < NOW and NOW or last + 1
    local reply, count, size, longest = serial == NOW and GRANTED_NOW or format("[%d,0,0", serial), 1, HEADER_SIZE, 0
    for index = 1, #LIMITS do
      local limit, cost = LIMITS[index], costs[index]
      local grant, plan, note = grants[limit.rule], plans and plans[index] or limit.calendar and "", nil
      if not grant or cost <= 0 then
        return at - 1
      elseif plan then
        limit, note, position = steady_plan(limit, plan, text, position)
        if not limit then
          return at - 1
        end
        count, size = count + 1, size + #note
        pieces[count] = note
      end
      if text and position + limit.size - 1 > #text then
        return at - 1
      end
      local remaining, fresh_in, after, numbers, entries, entry = grant(limit, text, position, cost, serial)
      if not remaining or remaining < cost then
        -- The caller must want neither a turn nor a lock-out.
        local is_final = remaining == false and #LIMITS == 1 and (asked[4] or 0) == 0 and not asked[6]
        if not is_final or limit.dryRun or after <= #text then
          return at - 1
        end
        reply, serial = format("[0,0,0,%s,%s]", fresh_in, plan and "16" .. limit.reply or "0"), nil
        break
      end
      count, size, position, longest = count + 1, size + #numbers, after, fresh_in > longest and fresh_in or longest
      pieces[count] = numbers
      if entries then
        count, size = count + 1, size + #entries
        pieces[count] = entries
      end
      if entry then
        count, size = count + 1, size + ENTRY_SIZE
        pieces[count] = entry
      end
      if plan then
        longest = max(longest, fresh_in + limit.kept)
        reply = format("%s,%d,%d,0,16%s%s", reply, remaining, fresh_in, limit.reply, index == #LIMITS and "]" or "")
      else
        reply = format(index == #LIMITS and "%s,%d,%d,0,0]" or "%s,%d,%d,0,0", reply, remaining, fresh_in)
      end
    end
    if serial then
      if text and position <= #text then
        return at - 1
      end
      pieces[1] = pack(HEADER, "2 ", size, serial, 0)
      text = count == 2 and pieces[1] .. pieces[2] or concat(pieces, "", 1, count)
      call("SET", key, text, "PX", lifetime(longest > serial - NOW and longest or serial - NOW))
      WRITTEN[key] = text
    end
    REPLIES[at + 1] = reply
  end
  return #BATCH
end

local is_moving = not STEP and BATCH[1] and not prefetch()
local is_plain = RECORDS == 1 and not (STEP or is_moving or has_olds or has_other_types or FETCHED[NAME_KEY])
local answered = is_plain and grant_quickly() or 0
if answered == #BATCH then
  return table.concat(REPLIES, ",") .. "]"
end
