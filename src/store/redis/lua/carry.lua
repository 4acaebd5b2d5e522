
-- A bucket whose rate changes. Debt that would clear later at the new rate is carried: it drains at the old `rate` and
-- `per` until `carry_until`, and only then do `next_rate` and `next_per` apply.

local carrying = on_demand(function()
  local bucket = RULES["bucket"]()
  local rule = setmetatable({}, { __index = bucket })

  local function take_rate(state, rate, per)
    if per ~= state.per then
      bucket.convert(state, { limit = rate, per = per })
    end
    state.rate, state.carry_until, state.next_rate, state.next_per = rate, 0, 0, 0
  end

  function rule.advance(state)
    local now = state.now
    if state.carry_until > 0 and state.carry_until <= now then
      state.now = max(state.carry_until, state.at)
      bucket.advance(state)
      take_rate(state, state.next_rate, state.next_per)
      state.at, state.now = state.now, now
    end
    bucket.advance(state)
  end

  -- The time until so much of the debt has drained.
  local function time_for(state, whole, part)
    local time, left = bucket.refill_time(state, whole, part), state.carry_until - state.now
    if state.carry_until == 0 or time <= left then
      return time
    end
    local gained, gained_part = scale(left, state.rate, state.per)
    whole, part = minus(whole, part, gained, gained_part, state.per)
    local rate, per = state.next_rate, state.next_per
    return rate == 0 and MAX or add(left, scale_up(whole, per, rate, scale_up(part, per, state.per)))
  end

  drain_by(rule, time_for)

  function rule.can_reserve(state)
    return state.carry_until == 0
  end

  -- The rate and period that apply once any carry is over.
  function rule.target(state)
    if state.carry_until > 0 then
      return state.next_rate, state.next_per
    end
    return state.rate, state.per
  end

  -- A slower definition is meant to slow everyone at once, so it carries only a debt above its `burst`.
  function rule.change_rate(state, rate, per, burst)
    local old_rate, old_per = rule.target(state)
    if rate == old_rate and per == old_per then
      return
    end
    local fresh_in = rule.fresh_in(state)
    if state.carry_until > 0 and state.now + fresh_in > state.carry_until and fresh_in < MAX then
      -- Two debts at two rates become one, which ends when the later would have.
      state.rate = scale_up(state.owed, state.per, fresh_in, state.part)
    end
    local is_paid_as_usual = burst and state.carry_until == 0 and bucket.used(state) <= burst
    if fresh_in > 0 and not is_paid_as_usual and scale_up(state.rate, per, state.per) > rate then
      state.carry_until, state.next_rate, state.next_per = add(state.now, bucket.fresh_in(state)), rate, per
    else
      take_rate(state, rate, per)
    end
  end

  -- While a slower definition's rate holds, debt above its burst was run up under a faster one, and drains at that
  -- one's rate. The slower definition can spend none of what that refills.
  local function drain_excess(state)
    local excess = state.owed - state.slow_burst
    local time = excess >= 0 and scale_up(excess, state.per, state.fast_rate, state.part) - 1 or 0
    take_rate(state, state.slow_rate, state.per)
    if time > 0 then
      state.rate, state.carry_until = state.fast_rate, add(state.now, time)
      state.next_rate, state.next_per = state.slow_rate, state.per
    end
  end

  local function drains_faster(state)
    return state.slow_holds == 1 and state.fast_until > state.now and state.fast_rate > state.slow_rate
  end

  -- Takes on the rate of a definition. Returns whether that changed anything.
  function rule.redefine(state)
    local member, before, was_holding = state.member, rule.target(state), state.slow_holds == 1
    local rate, is_changed = bucket.pace(state, before)
    if state.slow_holds == 1 then
      local faster = max(member.limit, was_holding and 0 or before)
      if faster > rate then
        state.fast_rate = max(faster, state.fast_until > state.now and state.fast_rate or 0)
        state.fast_until, is_changed = add(state.now, state.per), true
      end
      state.slow_burst = member.limit == rate and member.burst or state.slow_burst
    end
    if drains_faster(state) then
      drain_excess(state)
    else
      rule.change_rate(state, rate, member.per, state.plan == "" and member.burst)
    end
    return is_changed or rate ~= before
  end

  local function after_change(state)
    if drains_faster(state) then
      drain_excess(state)
    elseif state.carry_until > 0 then
      state.carry_until = min(state.carry_until, add(state.now, bucket.fresh_in(state)))
      if state.carry_until <= state.now then
        take_rate(state, state.next_rate, state.next_per)
      end
    end
  end

  for _, name in ipairs({ "charge", "give", "refund" }) do
    rule[name] = function(state, ...)
      bucket[name](state, ...)
      after_change(state)
    end
  end

  return rule
end)
