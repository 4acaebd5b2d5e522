-- The counter: a fixed window from a key's first hit, whose length comes with each call.

local function read_counter(key_index)
  local text = read("GET", key_index) or "1 0 0"
  local ends, count = match(text, "^1 (%d+) (%d+)$")
  if not ends then
    refuse_text(text, key_index)
  end
  ends = number(ends, key_index)
  return ends, ends > NOW and number(count, key_index) or 0
end

-- A `most` of -1 is no maximum, and an amount of 0 only reads.
function CALLS.count(keys, amount, window, most)
  local ends, count = read_counter(keys[1])
  local counts = most < 0 or amount <= most - count
  if counts and amount > 0 then
    ends, count = count > 0 and ends or NOW + window, add(count, amount)
    call("SET", KEYS[keys[1]], format("1 %d %d", ends, count), "PX", lifetime(ends - NOW))
  end
  return format("[%d,%d,%d]", counts and 1 or 0, count, millis(ends - NOW))
end
