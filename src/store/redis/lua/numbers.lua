
-- The numbers that a key goes by. A plan is the text "LIMIT,PER,BURST,MONTHS,DAY,ZONE,OFFSETS", of which any part
-- may be empty, and so is a definition's `calendar`. An empty text is no plan.

local PLAN = "^(%d*),(%d*),(%d*),(%d*),(%d*),([^,;]*),([%d -]*)$"
local DAY = 86400e6

-- A copy of a member with the numbers of a plan, and then of an override, in place of its own.
local function numbers_under(member, plan, override)
  local numbers, burst, months, day, offsets = {}, member.statedBurst, 0, 1, nil
  for name, value in pairs(member) do
    numbers[name] = value
  end
  for layer, text in ipairs({ member.calendar or "", plan, override }) do
    if text ~= "" then
      local own_limit, own_per, own_burst, own_months, own_day, zone, own_offsets = match(text, PLAN)
      numbers.limit, burst = tonumber(own_limit) or numbers.limit, tonumber(own_burst) or burst
      if own_per ~= "" and member.per > 0 then
        numbers.per, months = tonumber(own_per), tonumber(own_months) or 0
      end
      day, offsets = tonumber(own_day) or day, zone ~= "" and own_offsets or offsets
      numbers.has_own_rate = numbers.has_own_rate or (layer > 1 and own_limit .. own_per ~= "")
    end
  end
  if member.rule == "bucket" then
    numbers.burst = numbers.limit == 0 and 0 or burst or numbers.limit
  end
  local takes_zone = offsets and numbers.per % DAY == 0 and numbers.per <= 3652 * DAY
  local has_calendar = member.rule == "fixed" and (months > 0 or takes_zone)
  numbers.calendar = has_calendar and { months = months, day = day, offsets = offsets or "" }
  numbers.reply = format(",%d,%d,%d", numbers.limit, numbers.burst or numbers.limit, numbers.per)
  return numbers
end

-- A window under a new zone or start day can overlap the last one, so its key is kept this much longer.
local function calendar_memory(per)
  return per + (per - per % 4) / 4
end
