
-- The bytes of a record: a header, and then for each state its label, numbers, latest entries and extra.

local HEADER, HEADER_SIZE = "<c2I4I7I7", 20
local ENTRY, ENTRY_SIZE, PAGE = "<I7I7I7", 21, 16
-- A tail this long gives a page away, and is still long enough not to need it back at once.
local LONG_TAIL = 24

-- Gives a limit the `label` of its state, and the `layout` and `size` of that up to its entries. Every state has
-- an id, the size of its extra and its time; then come the numbers that its rule's `read` names. A simple policy's
-- rule says how many `numbers` those are, so its limit has no layout until that rule is built.
local function lay_out(limit, numbers)
  local rule, own, size = limit.rule, nil, nil
  if numbers then
    own, size = string.rep("I7", numbers), 7 * numbers
  elseif rule == "bucket" then
    own, size = "I7I7I7I7I7I7I6I6I6", 60
  elseif rule == "fixed" or rule == "first-hit" or rule == "counter" then
    own, size = "I7I7I7", 21
  elseif rule == "weighted" then
    -- The fast path needs it sooner.
    own, size = "I7I7I7I7I7", 35
  elseif rule == "log" or rule == "segmented" or rule == "release-log" then
    own, size = "I7I7I7I7I7BI6I6I6", 54
  elseif rule == "slots" then
    own, size = "", 0
  else
    return
  end
  limit.label = format("%s.%s.%d.%d.%s;", rule, limit.unit, limit.per, limit.segments, limit.name)
  limit.layout, limit.size = format("<c%dI3I4I7%s", #limit.label, own), #limit.label + 14 + size
end

for at = 1, #LIMITS do
  LIMITS[at].at, LIMITS[at].segments = at, LIMITS[at].segments or 0
  lay_out(LIMITS[at])
end
