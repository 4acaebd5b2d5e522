-- Answers the batch's calls on a quick path for as long as it can. If that is all of them, the script ends
-- here, before it has built anything else.

local function answer_quickly()
  local rule = LIMITS[1] and LIMITS[1].rule
  for at = 2, #LIMITS do
    rule = LIMITS[at].rule == rule and rule
  end
  local decide = QUICK[rule] and BATCH[1] and BATCH[1][1] == "decide" and is_missing(NAME_KEY) and QUICK[rule]()
  for index = 1, #BATCH do
    local asked = BATCH[index]
    local reply = decide and asked[1] == "decide" and decide(asked[2], asked[3])
    if not reply then
      return index - 1
    end
    REPLIES[index + 1] = reply
  end
  return #BATCH
end

local answered = answer_quickly()
if answered == #BATCH then
  return joined_replies()
end
