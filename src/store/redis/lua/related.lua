
-- The states of other definitions that a call on one member's state reaches too.

local related_states = on_demand(function()
  local RELATED, MATCHING = {}, matching()
  local counts_like, fits, has_name_of = MATCHING.counts_like, MATCHING.fits, MATCHING.has_name_of

  -- A label does not tell a simple policy's own options, so these states go by the caller's.
  local function with_options_of(state, found)
    for _, other in ipairs(found) do
      other.limit.own = state.limit.own
    end
    return found
  end

  -- The states that count a grant: the one that was charged, which has these terms, and the copies made since.
  function RELATED.with_grant(state, grant, per, segments, records)
    local terms = { rule = state.limit.rule, unit = state.limit.unit, per = per, segments = segments }
    local related, found = { state }, {}
    for _, states in ipairs({ state.home.olds, state.home.others }) do
      for _, other in ipairs(states) do
        related[#related + 1] = not other.is_owned and counts_like(other, terms) and other or nil
      end
    end
    for _, other in ipairs(related) do
      if not found[1] and fits(other, terms) then
        found[1], records[#records + 1] = other, other ~= state and other.is_version_1 and other or nil
      end
    end
    for _, source in ipairs(found) do
      for _, other in ipairs(related) do
        found[#found + 1] = other.origin == source.id and other.id > source.id and other.born >= grant and other or nil
      end
    end
    return with_options_of(state, found)
  end

  -- A state, and those that have its member's name in other definitions.
  function RELATED.with_namesakes(state, records)
    local found = { state }
    for _, states in ipairs({ state.home.others, state.home.olds }) do
      for _, other in ipairs(states) do
        if not other.is_owned and counts_like(other, state.limit) and has_name_of(other, state.limit) then
          found[#found + 1], records[#records + 1] = other, other.is_version_1 and other or nil
        end
      end
    end
    return with_options_of(state, found)
  end

  return RELATED
end)
