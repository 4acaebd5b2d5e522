-- Runs each call in order, and then writes what they changed. Bad state fails only the calls that read it.

for index = answered + 1, #BATCH do
  local asked = BATCH[index]
  local worked, reply = pcall(CALLS[asked[1]], asked[2], asked[3], asked[4], asked[5])
  if not worked then
    reply = format('"%s"', type(reply) == "string" and match(reply, "^%l+ %d+$") or error(reply, 0))
  end
  REPLIES[index + 1] = reply
end
for _, record in pairs(records) do
  write_record(record)
end
return joined_replies()
