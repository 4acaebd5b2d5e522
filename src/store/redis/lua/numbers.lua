
-- The numbers that a key goes by. A plan is the text "LIMIT,PER,BURST,MONTHS,DAY,ZONE,OFFSETS", of which any part
-- may be empty, and so is a definition's `calendar`. An empty text is no plan.

local PLAN = "^(%d*),(%d*),(%d*),(%d*),(%d*),([^,;]*),([%d -]*)$"
local DAY = 86400e6

-- Tells one calendar from another, whichever of its zone's offsets it has. It is 0 only for none.
local function calendar_id(months, day, zone)
  local id, bytes = months * 32.0 + (months > 0 and day or 0), { string.byte(string.lower(zone), 1, -1) }
  for at = 1, #bytes do
    id = (id * 257 + bytes[at]) % 999999937
  end
  return id + 1
end

-- A copy of a member with the numbers of a plan, and then of an override, in place of its own.
local function numbers_under(member, plan, override)
  local numbers, burst, months, day, zone, offsets = {}, member.statedBurst, 0, 1, "", nil
  for name, value in pairs(member) do
    numbers[name] = value
  end
  for layer, text in ipairs({ member.calendar or "", plan, override }) do
    if text ~= "" then
      local own_limit, own_per, own_burst, own_months, own_day, own_zone, own_offsets = match(text, PLAN)
      numbers.limit, burst = tonumber(own_limit) or numbers.limit, tonumber(own_burst) or burst
      if own_per ~= "" and member.per > 0 then
        numbers.per, months = tonumber(own_per), tonumber(own_months) or 0
      end
      day = tonumber(own_day) or day
      if own_zone ~= "" then
        zone, offsets = own_zone, own_offsets
      end
      numbers.has_own_rate = numbers.has_own_rate or (layer > 1 and own_limit .. own_per ~= "")
    end
  end
  if member.rule == "bucket" then
    numbers.burst = numbers.limit == 0 and 0 or burst or numbers.limit
  end
  local takes_zone = offsets and numbers.per % DAY == 0 and numbers.per <= 3652 * DAY
  local has_calendar = member.rule == "fixed" and (months > 0 or takes_zone)
  numbers.calendar = has_calendar and { months = months, day = day, offsets = offsets or "" }
  numbers.calendar_id = has_calendar and calendar_id(months, day, zone) or 0
  numbers.has_plan = plan ~= "" and plan ~= ",,,,,,"
  -- For when the key leaves it for a shorter period, a note has the limit plus 1, or 0 for the definition's.
  local can_leave = member.per > 0 and member.rule ~= "bucket" and member.rule ~= "counter"
  numbers.own_limit = can_leave and (numbers.has_plan or override ~= "") and add(numbers.limit, 1) or 0
  numbers.reply = format(",%d,%d,%d", numbers.limit, numbers.burst or numbers.limit, numbers.per)
  return numbers
end

-- A window under a new zone or start day can overlap the last one, so its key is kept this much longer.
local function calendar_memory(per)
  return per + (per - per % 4) / 4
end
