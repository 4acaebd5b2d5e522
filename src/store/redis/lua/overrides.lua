
-- A key's overrides come first in its record, each as "+MEMBER:UNTIL:PLAN;". `MEMBER` is the label of the member that
-- it was set on, without the semicolon.

local overrides = on_demand(function()
  local OVERRIDES = {}
  local OVERRIDE = "(%+([%l-]+%.([^.:;]*)%.%d+%.%d+%.)([^.:;]*):(%d+):([^;]*);)"

  -- How a member finds its override: by name, then as it finds its state, and then, with no name, by unit.
  local PASSES = {
    function(member, override)
      return member.name ~= "" and member.name == override.name
    end,
    function(member, override)
      return member.label == override.terms .. override.name .. ";"
    end,
    -- A renamed member takes its state along. Where each name has a state, they are two members.
    function(member, override, labels)
      local are_two = labels[member.label] and labels[override.terms .. override.name .. ";"]
      return sub(member.label, 1, #override.terms) == override.terms and not are_two
    end,
    function(member, override)
      return member.unit == override.unit and member.name == override.name
    end,
  }

  -- Gives a record the overrides that start at a position of its text, and returns where they end.
  function OVERRIDES.read(record, text, position)
    local start = position
    record.overrides_until, record.owners = 0, nil
    while sub(text, position, position) == "+" do
      local whole, _, _, _, ends, plan = match(text, "^" .. OVERRIDE, position)
      record.overrides_until = max(record.overrides_until, number(ends, record.index))
      position = check_plan(plan, record.index) and position + #whole
    end
    record.overrides = sub(text, start, position - 1)
    return position
  end

  local function live(record)
    local list = {}
    for text, terms, unit, name, ends, plan in string.gmatch(record.overrides or "", OVERRIDE) do
      if tonumber(ends) > NOW then
        list[#list + 1] = { text = text, terms = terms, unit = unit, name = name, ends = tonumber(ends), plan = plan }
      end
    end
    return list
  end

  -- The live override of each of the record's members, by its place in the definition.
  local function owners(record)
    if not record.owners then
      local list, own = live(record), {}
      for _, agrees in ipairs(PASSES) do
        for _, override in ipairs(list) do
          for at, member in ipairs(LIMITS) do
            local is_free = not (own[at] or override.is_owned) and record_base + member.record == record.index
            if is_free and agrees(member, override, record.labels) then
              own[at], override.is_owned = override, true
            end
          end
        end
      end
      record.owners = own
    end
    return record.owners
  end

  -- The plan of a member's live override and when that expires, or nothing.
  function OVERRIDES.of(record, member)
    local override = record.overrides and owners(record)[member.at]
    if override then
      return override.plan, override.ends
    end
  end

  function OVERRIDES.drop_expired(record)
    local text = ""
    for _, override in ipairs(live(record)) do
      text = text .. override.text
    end
    OVERRIDES.read(record, text, 1)
  end

  -- With no plan, it clears the member's. Those of members that are gone go too, or they would come back with them.
  function OVERRIDES.replace(record, member, plan, ends)
    local text = ""
    for at = 1, #LIMITS do
      if at ~= member.at then
        text = text .. (owners(record)[at] or { text = "" }).text
      elseif plan then
        text = text .. "+" .. sub(member.label, 1, -2) .. format(":%d:", ends) .. plan .. ";"
      end
    end
    OVERRIDES.read(record, text, 1)
  end

  return OVERRIDES
end)
