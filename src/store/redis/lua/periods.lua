
-- A window or a log whose period changes with a key's plan. A short period forgets sooner, so the key remembers
-- `long_used` permits of the longer `long_per` and its `long_limit` until `long_until`. `is_outlasted` says that it has
-- since been charged under such a period again.

local function with_periods(base)
  local rule = setmetatable({}, { __index = base })

  -- Whether what is remembered reads as the key's own usage.
  local function is_shown(state)
    return state.long_used > 0 and state.per >= state.long_per
  end

  local function long_start(state)
    return max(state.long_until - state.long_per, 0)
  end

  -- Under a shorter period, the key may have what either plan alone would have given by now.
  local function long_room(state)
    local allowance, per = state.limit.limit, state.per
    if state.long_used == 0 then
      return MAX
    elseif per < state.long_per then
      local periods = min(divide(max(state.now - long_start(state), 0), per) + 1, (divide(state.long_per, per)))
      allowance = max(state.long_limit, min((allowance + 0.0) * periods, MAX))
    end
    return max(allowance - state.long_used, 0)
  end

  local function long_wait(state, cost)
    local periods = scale_up(state.long_used, 1, max(state.limit.limit, 1), cost)
    local is_within = periods <= divide(state.long_per, state.per)
    return min(is_within and long_start(state) + (periods - 1) * state.per or MAX, state.long_until) - state.now
  end

  function rule.advance(state)
    base.advance(state)
    if state.long_until <= state.now then
      state.long_limit, state.long_per, state.long_used, state.long_until, state.is_outlasted = 0, 0, 0, 0, 0
    end
  end

  function rule.used(state)
    return max(base.used(state), is_shown(state) and state.long_used or 0)
  end

  function rule.remaining(state)
    return min(base.remaining(state), long_room(state))
  end

  function rule.fresh_in(state)
    return max(base.fresh_in(state), is_shown(state) and state.long_until - state.now or 0)
  end

  function rule.wait(state, cost)
    local wait = cost > base.remaining(state) and base.wait(state, cost) or 0
    return max(wait, cost > long_room(state) and long_wait(state, cost) or 0)
  end

  function rule.can_reserve(state, delay)
    return state.long_until == 0 and (not base.can_reserve or base.can_reserve(state, delay))
  end

  local function charging(charge)
    return charge and function(state, permits, ...)
      charge(state, permits, ...)
      if state.long_until > 0 then
        state.long_used = add(state.long_used, permits)
        state.is_outlasted = state.per >= state.long_per and 1 or state.is_outlasted
      end
    end
  end
  rule.charge, rule.debit = charging(base.charge), charging(base.debit)

  function rule.give(state, permits, serial)
    base.give(state, permits, serial)
    state.long_used = max(state.long_used - permits, 0)
  end

  function rule.refund(state, permits, grant)
    local used = base.used(state)
    base.refund(state, permits, grant)
    state.long_used = max(state.long_used - (used - base.used(state)), 0)
  end

  -- Before a change to a shorter period.
  function rule.leave_period(state)
    local per, used, known = state.per, rule.used(state), state.long_per
    if per > known and (known > 0 or used > 0) or (per == known and state.is_outlasted == 1) then
      state.long_until = max(state.long_until, add(state.now, rule.fresh_in(state)))
      state.long_per, state.long_used, state.is_outlasted = per, max(state.long_used, used), 0
    end
    if per == state.long_per then
      state.long_limit = state.own_limit > 0 and state.own_limit - 1 or state.member.limit
    end
  end

  return rule
end
