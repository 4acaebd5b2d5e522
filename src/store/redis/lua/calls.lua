
-- The calls on a grant, and the control calls. `grants` is a list of one serial, or of one for each limit. `terms`
-- is empty, or has the `per` and `segments` that each limit had at the time of the grant.

local function add_other_calls()
  local MATCHING, RELATED = matching(), related_states()

  local function every()
    return true
  end

  -- `related` lists the states that a limit's state stands for. Where `needs_numbers`, it takes on its key's first.
  local function change_each(mask, related, change, needs_numbers)
    local states, records = MATCHING.open_as_stored(mask)
    for at, state in ipairs(needs_numbers and states or {}) do
      states[at] = state and needs_numbers(at) and MATCHING.with_numbers(state) or state
    end
    local lists = {}
    for at, state in ipairs(states) do
      lists[at] = state and related(state, records, at) or {}
    end
    local serial = stamp(records)
    for at, list in ipairs(lists) do
      for _, state in ipairs(list) do
        change(state, state.rule, at, serial)
      end
    end
    save(records)
    return DONE
  end

  -- A limit's present state is changed even if it does not count the grant, which `change` is then told.
  local function change_grant(mask, grants, terms, change, needs_numbers)
    local counts = {}
    return change_each(mask, function(state, records, at)
      local per, segments = terms[2 * at - 1] or state.own_per, terms[2 * at] or state.segments
      local found = RELATED.with_grant(state, grants[at] or grants[1], per, segments, records)
      for _, each in ipairs(found) do
        counts[each] = true
      end
      found[#found + 1] = not counts[state] and state or nil
      return found
    end, function(state, rule, at, serial)
      change(state, rule, at, grants[at] or grants[1], counts[state], serial)
    end, needs_numbers)
  end

  local function control(mask, change, needs_numbers)
    return change_each(mask, RELATED.with_namesakes, change, needs_numbers)
  end

  local function debit(state, permits, serial, grant)
    if state.rule.debit then
      state.rule.debit(state, permits, serial, grant)
    else
      state.rule.charge(state, permits, serial, 0)
    end
  end

  -- `granted` may list the limit that each bucket had at the grant, or -1.
  function CALLS.settle(mask, grants, terms, charged, real, granted)
    return change_grant(mask, grants, terms, function(state, rule, at, grant, is_counted, serial)
      local excess = real[at] < 0 and 0 or real[at] - max(charged[at], 0)
      if excess > 0 and state.is_owned and delivered() ~= "again" then
        local limit, rate = state.limit, granted and granted[at] or -1
        -- That limit is for the definition's period, which another process's override may have changed.
        local is_downgraded = limit.burst and rate > limit.limit and limit.per == state.member.per
        if is_downgraded and excess > limit.burst - rule.used(state) then
          plans().charge_at(state, rate, excess, serial)
        else
          debit(state, excess, serial, grant)
        end
      elseif excess < 0 and is_counted and delivered() == "first" then
        rule.refund(state, -excess, grant)
      end
    end, function(at)
      return real[at] > max(charged[at], 0)
    end)
  end

  function CALLS.refund(mask, grants, terms, charged)
    return change_grant(mask, grants, terms, function(state, rule, at, grant, is_counted)
      if charged[at] > 0 and is_counted and delivered() == "first" then
        rule.refund(state, charged[at], grant)
      end
      if rule.release then
        rule.release(state, grant)
      end
    end)
  end

  function CALLS.release(mask, grants, terms)
    return change_grant(mask, grants, terms, function(state, rule, _, grant)
      if rule.release then
        rule.release(state, grant)
      end
    end)
  end

  function CALLS.renew(mask, grants, terms)
    for at, state in ipairs((MATCHING.open_as_stored(mask))) do
      if state and not (state.rule.holds and state.rule.holds.find(state, grants[at] or grants[1])) then
        return "[0]"
      end
    end
    change_grant(mask, grants, terms, function(state, rule, at, grant)
      rule.holds.renew(state, grant, LIMITS[at].expireAfter)
    end)
    return "[1]"
  end

  function CALLS.adjust(mask, delta)
    if delta == 0 or (delta > 0 and not is_first_delivery()) then
      return delta == 0 and "[0]" or DONE
    end
    -- A dry run speaks only where no other member does.
    local least = {}
    control(mask, function(state, rule, _, serial)
      if delta < 0 then
        debit(state, -delta, serial, 0)
      else
        local used = rule.used(state)
        rule.give(state, delta, serial)
        if state.is_owned then
          local kind = state.limit.dryRun and "dry" or "enforced"
          least[kind] = min(least[kind] or delta, used - rule.used(state))
        end
      end
    end, every)
    return format("[%d]", max(least.enforced or least.dry or delta, 0))
  end

  -- Each limit's plan replaces its key's override, and none clears it. A `duration` of -1 is for ever.
  function CALLS.override(mask, given, duration)
    local states, records = MATCHING.open_as_stored(mask)
    for at, state in ipairs(states) do
      if state and is_first_delivery() then
        overrides().replace(state.home, state.member, given[at], duration < 0 and MAX or add(NOW, duration))
        state.home.is_changed = true
      end
    end
    for at, state in ipairs(states) do
      states[at] = state and MATCHING.with_numbers(state)
    end
    local reply = readings(0, 0, states)
    save(records)
    return reply
  end

  -- Replies with "PLACE LEFT PLAN" for each live override of one record.
  function CALLS.overrides(mask)
    local record, texts = nil, {}
    for at, limit in ipairs(LIMITS) do
      if sub(mask, at, at) ~= "0" then
        record = record or MATCHING.read(record_base + limit.record)
        local plan, ends = overrides().of(record, limit)
        texts[#texts + 1] = plan and format("%d %d ", at - 1, ends == MAX and MAX or ends - NOW) .. plan or nil
      end
    end
    return texts[1] and cjson.encode(texts) or DONE
  end

  -- A time with no ration is a hold: the state is rationed to what remains, and not drained.
  function CALLS.correct(mask, remaining, rations, ration_times, ban_times, probe_millis, lifts)
    return change_each(mask, function(state)
      return { state }
    end, function(state, rule, at, serial)
      -- A second delivery would lift a newer ban, or fill the ration again.
      if lifts[at] > 0 and delivered() == "first" then
        state.paused_until, state.ration, state.ration_until = is_banned(state) and 0 or state.paused_until, 0, 0
      end
      local excess = remaining[at] < 0 and 0 or rule.remaining(state) - remaining[at]
      local takes_ration = not state.limit.dryRun and not is_banned(state)
      if rations[at] < 0 and ration_times[at] >= 0 then
        local fits = remaining[at] >= 0 and remaining[at] < BAN
        if takes_ration and fits and standing(state, -1) > remaining[at] then
          state.ration, state.ration_until = remaining[at], add(state.now, ration_times[at])
        end
      elseif excess > 0 then
        debit(state, excess, serial, 0)
      end
      if takes_ration and rations[at] >= 0 and rations[at] < BAN and delivered() == "first" then
        state.ration, state.ration_until = rations[at], max(state.ration_until, add(state.now, ration_times[at]))
      end
      if ban_times[at] >= 0 then
        state.ration = BAN + max(min(probe_millis[at], BAN - 1), 1)
        state.ration_until = max(state.ration_until, add(state.now, ban_times[at]))
        pause_until_probe(state)
      end
    end, every)
  end

  function CALLS.pause(mask, duration)
    return control(mask, function(state)
      state.paused_until = max(state.paused_until, add(state.now, duration))
    end)
  end

  function CALLS.resume(mask)
    return is_first_delivery() and control(mask, function(state)
      state.paused_until, state.ration, state.ration_until = 0, 0, 0
    end) or DONE
  end

  -- A key that cannot be read is deleted.
  local function forget(mask, change)
    for _ = 0, is_first_delivery() and RECORDS + OLDS or -1 do
      local worked, problem = pcall(control, mask, change)
      if worked then
        break
      end
      delete_key(type(problem) == "string" and tonumber(match(problem, "^%l+ (%d+)$")) or error(problem, 0))
      if STEP then
        break
      end
    end
    return DONE
  end

  -- Forgets usage. Pauses stay, and so does a billing day.
  function CALLS.reset(mask)
    return forget(mask, function(state)
      MATCHING.forget_usage(state, true)
      if state.limit.initial then
        start(state)
      end
    end)
  end

  -- What a reset of the whole name does to each key: pauses go too.
  function CALLS.wipe(mask)
    return forget(mask, function(state)
      MATCHING.forget(state)
      -- A bucket that starts low does so again at its next use.
      state.is_dropped = state.limit.initial
      if state.is_dropped and state.is_version_1 then
        state.save = version_1().delete
      end
    end)
  end
end
