
-- Gives a state the numbers of its key. `state.member` is its limit in the definition, and `state.limit` has the
-- numbers that it goes by. A state of version 1 has no room for a note, so its `keeper` in the record holds that.

local plans = on_demand(function()
  local PLANS, NOTES = {}, notes()

  local function change_numbers(state, numbers, is_redefined)
    local rule = state.member.rule
    if rule == "bucket" then
      if numbers.has_own_rate or state.has_own_rate == 1 then
        state.slow_rate, state.slow_until, state.slow_holds = 0, 0, 0
      end
      if state.slow_holds == 0 then
        state.rule.change_rate(state, numbers.limit, numbers.per, is_redefined and numbers.burst)
      end
      state.has_own_rate = numbers.has_own_rate and 1 or 0
    elseif rule == "counter" then
      state.per = numbers.per
    elseif numbers.per ~= state.per or numbers.segments ~= state.segments then
      if rule == "fixed" then
        state.rule.take_over(state)
      end
      if numbers.per < state.per and not is_redefined then
        state.rule.leave_period(state)
      end
      state.rule.convert(state, numbers, is_redefined)
      state.per, state.segments = numbers.per, numbers.segments
    end
    if rule == "fixed" then
      state.rule.follow_calendar(state, numbers)
    end
  end

  -- Converts the copy of another definition's state. A key with a plan or an override keeps its period until those
  -- are next applied.
  function PLANS.convert(state, source)
    local numbers = numbers_under(state.member, "", "")
    local is_planned = NOTES.add(state).plan ~= "" or overrides().of(state.record, numbers)
    if not is_planned and (state.rate or state.per == source.own_per) then
      change_numbers(state, numbers, true)
    elseif state.segments ~= numbers.segments then
      numbers.per = state.per
      change_numbers(state, numbers, true)
    end
  end

  -- Whether the processes that use a key of version 1 could count with these numbers too.
  local function can_share(old, numbers)
    if numbers.rule == "counter" then
      return true
    elseif numbers.per ~= old.per or numbers.calendar then
      return false
    end
    local is_downgrade = old.rate and numbers.limit < old.rate and old.rule.used(old) > 0
    local is_planned = numbers.has_own_rate or old.keeper.has_own_rate == 1
    return not (is_downgrade and (is_planned or old.rule.used(old) > numbers.burst))
  end

  -- Returns the keeper of a state of version 1, with a copy of its usage.
  local function copy_apart(old)
    local state = NOTES.add(old.keeper)
    state.rate, state.home = old.rate, old.home
    state.old, state.old_serial, state.old_until, state.old_is_own = nil, 0, 0, 0
    state.apart_until, old.is_owned = state.record.copy_usage(state, old), false
    return state
  end

  -- Returns the state to go by: the one of version 1 with these numbers, or else its keeper.
  local function share_or_copy(old, numbers)
    NOTES.add(old.keeper).rate = old.rate
    if can_share(old, numbers) then
      old.record.is_changed = old.record.is_changed or (old.rate and old.rate ~= numbers.limit)
      old.limit, old.per, old.rate = numbers, numbers.per, old.rate and numbers.limit
      return old
    end
    return STEP and fail("moving") or copy_apart(old)
  end

  -- Takes the excess of a grant that a bucket made under a higher limit, so that it drains at that rate.
  function PLANS.charge_at(state, rate, permits, serial)
    if state.keeper and STEP then
      return state.rule.charge(state, permits, serial, 0)
    end
    state = state.keeper and copy_apart(state) or NOTES.add(state)
    local own_rate, per = state.rule.target(state)
    state.rule.change_rate(state, rate, per)
    state.rule.charge(state, permits, serial, 0)
    state.rule.change_rate(state, own_rate, per)
  end

  -- Takes on the rate of a definition, unless the key has its own. Returns the state to go by.
  function PLANS.redefine(state)
    local keeper = NOTES.add(state.keeper or state)
    if keeper.has_own_rate == 0 and state ~= keeper then
      state = share_or_copy(state, state.member)
    end
    if keeper.has_own_rate == 0 and state == keeper and state.rule.redefine(state) then
      state.record.is_changed = true
    end
    return state
  end

  -- Without a plan, it goes by the one that the key remembers. Returns the state to go by.
  function PLANS.apply(state, plan)
    local keeper = NOTES.add(state.keeper or state)
    local note, rate = NOTES.write(keeper), keeper.rate
    local has_usage = state.rule.fresh_in(state) > 0 or NOTES.usage_until(keeper) > keeper.now
    plan = plan or has_usage and keeper.plan or ""
    local override, ends = overrides().of(keeper.record, state.member)
    local numbers = numbers_under(state.member, plan, override or "")
    numbers.expires = ends ~= MAX and ends
    state = state ~= keeper and share_or_copy(state, numbers) or state
    keeper.limit, keeper.plan = numbers, plan
    change_numbers(keeper, numbers)
    keeper.own_limit = numbers.own_limit
    if keeper.has_opened or keeper.rate ~= rate or NOTES.write(keeper) ~= note then
      keeper.record.is_changed = true
    end
    return state
  end

  return PLANS
end)
