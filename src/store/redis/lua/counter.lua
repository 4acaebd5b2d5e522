
-- The counter: a fixed window from a key's first hit, whose length comes with each call. While a window of
-- version 1 is open, it takes over the count and is used in place.

local function read_counter(index, version)
  local text = is_within_reach(index) and read("GET", index)
  if not text then
    return 0, 0
  end
  local stored, ends, count = match(text, "^(%d) (%d+) (%d+)$")
  if tonumber(stored) ~= version then
    refuse_text(text, index, version)
  end
  ends, count = number(ends, index), number(count, index)
  return ends > NOW and ends or 0, ends > NOW and count or 0
end

-- A `most` of -1 is no maximum, and an amount of 0 only reads.
function CALLS.count(_, amount, window, most)
  local index, version, is_changed = record_base + 1, 2, false
  local ends, count = read_counter(index, 2)
  if has_olds then
    local old_ends, old_count = read_counter(old_base + 1, 1)
    if old_count > 0 then
      is_changed = count > 0 and call("DEL", NAMES[index])
      index, version, ends, count = old_base + 1, 1, max(ends, old_ends), add(count, old_count)
    end
  end
  local counts = most < 0 or amount <= most - count
  if counts and amount > 0 then
    ends, count, is_changed = count > 0 and ends or add(NOW, window), add(count, amount), true
  end
  if is_changed then
    call("SET", NAMES[index], format("%d %d %d", version, ends, count), "PX", lifetime(ends - NOW))
  end
  return format("[%d,%d,%d]", counts and 1 or 0, count, max(ends - NOW, 0))
end

function CALLS.clear()
  for _, index in ipairs(is_first_delivery() and { record_base + 1, old_base + 1 } or {}) do
    if is_within_reach(index) then
      call("DEL", NAMES[index])
    end
  end
  return DONE
end
