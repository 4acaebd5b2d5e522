-- Whole-number arithmetic that is exact in doubles. Every operand is from 0 to MAX, and results stop there.
-- Up to MAX, no quotient is rounded to a whole number that it is not, so `%` is exact.

local MAX = 9007199254740991
local min, max = math.min, math.max

local function add(a, b)
  return a + b < MAX and a + b or MAX
end

local function divide(a, divisor)
  local rest = a % divisor
  return (a - rest) / divisor, rest
end

-- Adds to a quotient's remainder without ever forming a sum above the divisor.
local function carry(quotient, rest, more, divisor)
  if rest >= divisor - more then
    return quotient + 1, rest - (divisor - more)
  end
  return quotient, rest + more
end

-- The quotient and remainder of a * b / divisor, however wide the product is.
local function scale(a, b, divisor)
  local product = a * b
  if product <= MAX then
    local rest = product % divisor
    return (product - rest) / divisor, rest
  end
  local whole, part = divide(a, divisor)
  local quotient, rest, bits, bit = 0, 0, b, 2 ^ 52
  while bit >= 1 do
    quotient, rest = carry(2 * quotient, rest, rest, divisor)
    if bits >= bit then
      bits = bits - bit
      quotient, rest = carry(quotient, rest, part, divisor)
    end
    bit = bit / 2
  end
  return add(whole * b, quotient), rest
end

-- (a * b + extra) / divisor, rounded up.
local function scale_up(a, b, divisor, extra)
  local sum = a * b + (extra or 0)
  if sum <= MAX then
    local rest = sum % divisor
    return (sum - rest) / divisor + (rest > 0 and 1 or 0)
  end
  local quotient, rest = scale(a, b, divisor)
  if extra then
    local whole, part = divide(extra, divisor)
    quotient, rest = carry(quotient + whole, rest, part, divisor)
  end
  return add(quotient, rest > 0 and 1 or 0)
end

-- Times are microseconds; replies are milliseconds, rounded up.
local function millis(time)
  if time <= 0 then
    return 0
  end
  local rest = time % 1000
  return (time - rest) / 1000 + (rest > 0 and 1 or 0)
end

local function window_end(now, per)
  return now - now % per + per
end
