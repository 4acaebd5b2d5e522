
-- Runs each call in order. The reply is the server's time in milliseconds, and then each call's reply, as JSON.

local replies = { format("[%d", SERVER_MS) }
local is_moving = not STEP and BATCH[1] and not prefetch()
local asked

for at = 1, #BATCH do
  -- A 0 repeats the call before, on other keys.
  asked = BATCH[at] == 0 and asked or BATCH[at]
  record_base, old_base = ONCE_KEY + (at - 1) * RECORDS, LAST_RECORD + (at - 1) * OLDS
  if STEP or not CALLS[asked[1]] then
    add_name_calls()
    if STEP or not CALLS[asked[1]] then
      add_other_calls()
    end
  end
  local worked, reply = false, "moving 0"
  if STEP then
    worked, reply = pcall(take_step, spread(asked))
  elseif not is_moving then
    worked, reply = pcall(CALLS[asked[1]], asked[2], asked[3], asked[4], asked[5], asked[6])
  end
  if not worked then
    reply = format('"%s"', type(reply) == "string" and match(reply, "^%l+ %d+$") or error(reply, 0))
  end
  replies[at + 1] = reply
end
return table.concat(replies, ",") .. "]"
