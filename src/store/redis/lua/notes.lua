
-- A state that has met a plan, a calendar or a change of rate has a note before it: "=NUMBERS:PLAN;", with the plan
-- that it remembers.

local function check_plan(text, index)
  local limit, per, burst, months, day = match(text, PLAN)
  local highest = limit and max(tonumber(limit) or 0, tonumber(per) or 0, tonumber(burst) or 0)
  local is_sound = limit and highest <= MAX and tonumber(per) ~= 0 and #months < 4 and #day < 3
  return (text == "" or is_sound) and text or fail("damaged", index)
end

local notes = on_demand(function()
  local NOTES = {}
  -- Zeros at the end are left out. `apart_until` is explained in matching.lua.
  local FIELDS = {
    bucket = {
      "per", "has_own_rate", "apart_until", "carry_until", "next_rate", "next_per", "fast_rate", "fast_until",
      "slow_burst",
    },
    other = {
      "per", "own_limit", "is_kept", "calendar_id", "plan_until", "apart_until", "long_limit", "long_per", "long_used",
      "long_until", "is_outlasted", "last_count", "next_start", "next_ends",
    },
  }
  local rules = {}

  -- Gives a state the fields of a note, and the rule that goes by them.
  function NOTES.add(state)
    local name = state.member.rule
    if not state.plan then
      state.fields, state.plan = FIELDS[name] or FIELDS.other, ""
      for at = 2, #state.fields do
        state[state.fields[at]] = 0
      end
      rules[name] = rules[name] or name == "bucket" and carrying()
        or with_periods(name == "fixed" and with_calendars(state.rule) or state.rule)
      state.rule = rules[name]
    end
    return state
  end

  function NOTES.copy(state, source)
    NOTES.add(state).plan = source.plan
    for _, name in ipairs(state.fields) do
      state[name] = source[name]
    end
    state.ends = source.is_kept == 1 and source.ends or state.ends
  end

  -- Forgets all but the state's link to version 1 and, if it `keeps_calendar`, a plan with one. The caller forgets its
  -- usage.
  function NOTES.clear(state, keeps_calendar)
    local kept = { apart_until = state.apart_until }
    if keeps_calendar and (state.calendar_id or 0) > 0 then
      kept.own_limit, kept.calendar_id, kept.plan_until = state.own_limit, state.calendar_id, calendar_kept_until(state)
    else
      state.rate = state.rate and (state.member.limit or state.rule.target(state))
      state.per, state.plan = state.own_per, ""
    end
    for at = 2, #state.fields do
      state[state.fields[at]] = kept[state.fields[at]] or 0
    end
  end

  -- Returns false if the note is damaged.
  function NOTES.read(state, note)
    local digits, plan = match(note, "^=([%d ]+):(.*);$")
    local at, index = 0, state.record.index
    NOTES.add(state).plan = check_plan(plan or ";", index)
    for each in string.gmatch(digits, "%d+") do
      at = at + 1
      state[state.fields[at] or fail("damaged", index)] = number(each, index)
    end
    local has_next = (state.carry_until or 0) == 0 or state.next_per > 0
    local can_be_kept = (state.is_kept or 0) <= (state.member.rule == "fixed" and 1 or 0)
    return (state.per > 0) == (state.own_per > 0) and has_next and can_be_kept
  end

  -- Until when it remembers a calendar, or usage that other numbers could make count again.
  function NOTES.usage_until(state)
    return state.long_until and max(state.long_until, calendar_kept_until(state)) or 0
  end

  -- Returns the note, if it has anything to say, and until when it is needed.
  function NOTES.write(state)
    local digits, last = {}, 1
    if state.apart_until <= NOW then
      state.apart_until = 0
    end
    if state.fast_until and state.fast_until <= NOW then
      state.fast_rate, state.fast_until, state.slow_burst = 0, 0, 0
    end
    for at, name in ipairs(state.fields) do
      digits[at], last = format("%d", state[name]), state[name] > 0 and at or last
    end
    if last == 1 and state.plan == "" and state.per == state.own_per then
      return "", 0
    end
    local note = "=" .. table.concat(digits, " ", 1, last) .. ":" .. state.plan .. ";"
    return note, max(NOTES.usage_until(state), state.apart_until)
  end

  return NOTES
end)
