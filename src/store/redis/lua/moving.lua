
-- While a cluster slot moves, some of its keys are on each of two nodes, and a script can reach only the one that
-- it declares. A call then goes from key to key: each run takes one step at `STEP.here`, and replies with the
-- next step for the driver to send, or with the call's reply. The phases are:
--
--   look    at each key of version 1, to find the limits whose state is there
--   check   in each record that those need no joining or copying, for which two keys would have to be at hand
--   read    whether every limit can admit the cost, so that a refusal seldom has anything to undo
--   act     where each limit's state is
--   undo    the charges of a decision that a later key refused
--   block   the keys of the limits with `blockFor` that refused it
--
-- cjson rounds long numbers, so a step holds them as text.

local function take_step(verb, mask, first, ...)
  local PHASES = { "look", "check", "read", "act", "undo", "block" }
  local GIVERS = { settle = 1, refund = 1, adjust = 1, correct = 1, resume = 1, reset = 1, wipe = 1, override = 1 }
  local step, here, MATCHING = STEP, STEP.here, matching()
  local is_reading = verb == "decide" or verb == "peek" or verb == "statistics"
  local given, blocks = select(verb == "decide" and 2 or 1, ...)

  local function go(phase, index)
    step.phase, step.here = phase, index
    return cjson.encode({ key = index, step = cjson.encode(step) })
  end

  local function run(name, ...)
    return CALLS[name](...)
  end

  local function mask_here()
    local text = ""
    for at = 1, #LIMITS do
      text = text .. (step.places[at] == here and "1" or "0")
    end
    return text
  end

  -- Whether this key has only dry runs, and another has a member that is enforced.
  local function is_outranked()
    local is_enforced = {}
    for at, place in ipairs(step.places) do
      if place > 0 and not LIMITS[at].dryRun then
        is_enforced[place == here] = true
      end
    end
    return is_enforced[false] and not is_enforced[true]
  end

  local function note(reply)
    local row, from = cjson.decode(reply), 4
    for at = 1, #LIMITS do
      local wait, flags = row[from + 2], row[from + 3]
      local function has(flag)
        return flags % (2 * flag) >= flag
      end
      local size = 4 + (has(HAS_USED) and 1 or 0) + (has(HAS_NUMBERS) and 3 or 0)
      if step.places[at] == here then
        local is_granted, reading = row[1] > 0, format(string.rep(",%d", size), spread(row, from, from + size - 1))
        step[is_granted and "after" or "before"][at] = reading
        step.is_refused = step.is_refused or (is_reading and not is_granted and wait > 0)
        step.is_stopped = step.is_stopped or (not is_granted and (has(PAUSED) or has(IMPOSSIBLE)))
        if step.phase == "act" then
          step.grants[at], step.denied[at] = format("%d", row[1]), has(WOULD_DENY)
          step.serials[at] = step.grants[at]
        end
      end
      from = from + size
    end
  end

  -- The key that marks a delivery is out of reach. A record takes the mark itself; a key of version 1 gives
  -- permits back only if it has not changed since it was last seen.
  local function note_delivery()
    if delivery then
      return
    elseif here <= LAST_RECORD then
      local worked, record = pcall(MATCHING.read, here)
      local mark = match(NAMES[ONCE_KEY], "![^!]*$") .. " "
      delivery = worked and string.find(record.marks, mark, 1, true) and "again" or "first"
      if worked and delivery == "first" then
        record.marks = format("%s%s%d", record.marks, mark, DEADLINE_MS)
        record.save(record)
      end
    else
      delivery = "first"
      for at, state in ipairs((MATCHING.open_as_stored(mask_here()))) do
        delivery = state and format("%d", state.record.serial) ~= step.serials[at] and "late" or delivery
      end
    end
  end

  local function look()
    for offset = 1, RECORDS do
      local limits = {}
      for _, limit in ipairs(MATCHING.limits_of(offset)) do
        limits[#limits + 1] = not step.is_old[limit.at] and limit or nil
      end
      local owners, olds = MATCHING.read_olds(limits)
      for _, limit in ipairs(limits) do
        local at = limit.at
        if owners[limit] then
          step.is_old[at], step.serials[at] = true, format("%d", owners[limit].serial)
          step.places[at] = step.places[at] > 0 and verb ~= "override" and here or step.places[at]
        end
        step.has_source[at] = step.has_source[at] or MATCHING.source(limit, { olds }) ~= nil
        step.has_olds = step.has_olds or step.is_old[at] or step.has_source[at]
      end
    end
  end

  -- It also takes along what the record knows of plans, for the steps at keys of version 1.
  local function check()
    for at, state in ipairs((MATCHING.open_as_stored(""))) do
      local offset = LIMITS[at].record
      if record_base + offset == here then
        if MATCHING.is_apart(state) then
          step.is_old[at], step.places[at] = false, step.places[at] > 0 and here or 0
        end
        local must_join = step.is_old[at] and not state.is_new and MATCHING.is_live(state)
        local must_copy = not step.is_old[at] and state.is_new and step.has_source[at]
        if must_join or must_copy then
          fail("moving")
        end
        step.overrides[offset], step.plans[at] = state.home.overrides or false, state.plan or false
      end
    end
  end

  -- A key of version 1 may have expired since the look, and a change to it would then be lost.
  local function check_still_here()
    for _, state in ipairs(here > LAST_RECORD and MATCHING.open_as_stored(mask_here()) or {}) do
      if state and not state.is_version_1 then
        fail("moving")
      end
    end
  end

  local function is_needed(phase, index)
    local is_place, has_others, is_charged, can_block = false, false, false, false
    for at, place in ipairs(step.places) do
      is_place, has_others = is_place or place == index, has_others or (place > 0 and place ~= index)
      is_charged = is_charged or (place == index and step.grants[at] ~= "0")
      can_block = can_block or (place == index and LIMITS[at].blockFor)
    end
    if NAMES[index] == NAMES[NAME_KEY] then
      return false
    elseif phase == "look" then
      return index > LAST_RECORD
    elseif phase == "check" then
      return index <= LAST_RECORD and step.has_olds
    elseif phase == "read" then
      return is_place and is_reading and (has_others or step.is_refused or verb == "statistics")
    elseif phase == "act" then
      return is_place and not step.is_refused and verb ~= "statistics"
    elseif phase == "block" then
      return can_block and blocks and step.is_refused and not step.is_stopped
    end
    return is_charged and step.is_refused and verb == "decide"
  end

  if verb == "scan" then
    fail("moving")
  elseif verb == "define" or verb == "known" or verb == "overrides" then
    local offset = verb == "overrides" and LIMITS[string.find(mask, "1", 1, true)].record or 1
    return step.phase and run(verb, mask, first, ...) or go("act", record_base + offset)
  elseif verb == "pause-all" or verb == "resume-all" then
    delivery = delivery or "first"
    return run(verb, mask, first)
  end

  if not step.phase then
    local paused = is_reading and name_pause() or 0
    step.phase, step.paused, step.is_refused = "look", format("%d", paused), paused > 0
    step.is_stopped, step.overrides, step.plans, step.denied = paused > 0, {}, {}, {}
    for offset = 1, RECORDS do
      step.overrides[offset] = false
    end
    step.places, step.is_old, step.has_source, step.serials = {}, {}, {}, {}
    step.before, step.after, step.grants = {}, {}, {}
    for at, limit in ipairs(LIMITS) do
      step.places[at] = sub(mask, at, at) ~= "0" and record_base + limit.record or 0
      step.is_old[at], step.has_source[at], step.serials[at], step.grants[at] = false, false, "0", "0"
      step.before[at], step.after[at], step.plans[at], step.denied[at] = ",0,0,0,0", ",0,0,0,0", false, false
    end
  else
    name_paused_until = 0
    if step.phase == "look" then
      look()
    elseif step.phase == "check" then
      check()
    elseif step.phase == "undo" then
      local grants, charged = {}, {}
      for at, grant in ipairs(step.grants) do
        grants[at], charged[at] = tonumber(grant), step.denied[at] and -1 or first[at]
      end
      note_delivery()
      run("refund", mask_here(), grants, {}, charged)
    elseif is_reading then
      if step.phase == "act" then
        check_still_here()
      end
      if verb == "decide" then
        note(run(verb, mask_here(), first, 0, given, step.phase == "block"))
      else
        note(run(verb, mask_here(), first, given))
      end
    else
      if GIVERS[verb] then
        note_delivery()
      else
        check_still_here()
      end
      local reply = run(verb, mask_here(), first, ...)
      if verb == "override" then
        note(reply)
      elseif (verb == "adjust" and not is_outranked()) or verb == "renew" then
        -- The least that any key replies with; -1 if one has not said.
        step.least = format("%d", min(tonumber(step.least or MAX), cjson.decode(reply)[1] or -1))
      end
    end
  end

  local from
  for _, phase in ipairs(PHASES) do
    from = phase == step.phase and max(here, ONCE_KEY) + 1 or from and ONCE_KEY + 1
    for index = from or #NAMES + 1, #NAMES do
      if is_needed(phase, index) then
        return go(phase, index)
      end
    end
  end
  if not is_reading and verb ~= "override" then
    return step.least and step.least ~= "-1" and format("[%s]", step.least) or verb == "renew" and "[1]" or DONE
  elseif step.is_refused or verb == "statistics" or verb == "override" then
    return format("[0,%s,0%s]", step.paused, table.concat(step.before))
  end
  return format('["%s",0,0%s]', table.concat(step.grants, ","), table.concat(step.after))
end
