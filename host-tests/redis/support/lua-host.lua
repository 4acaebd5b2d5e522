-- Runs the script as a server with Lua 5.4 would: whole numbers in JSON and in replies are integers. Commands and
-- JSON text go to lua.js as lines of hexadecimal words, and each answer comes back as a line of Lua.

local function send(...)
  local words = {}
  for at, word in ipairs({ ... }) do
    words[at] = tostring(word):gsub(".", function(byte)
      return ("%02x"):format(byte:byte())
    end)
  end
  io.write(table.concat(words, " "), "\n"):flush()
end

local function receive()
  return load("return " .. (io.read("l") or os.exit()))()
end

local function ask(...)
  send(...)
  return receive()
end

local function encode(list)
  return '["' .. table.concat(list, '","') .. '"]'
end

local redis = {}

function redis.pcall(...)
  return ask("command", ...)
end

function redis.call(...)
  local reply = redis.pcall(...)
  return type(reply) == "table" and reply.err and error(reply.err, 0) or reply
end

local globals = { redis = redis, cjson = { encode = encode } }

function globals.cjson.decode(text)
  return ask("decode", text)
end

local script = assert(load(receive(), "script", "t", setmetatable(globals, { __index = _G })))
while true do
  globals.KEYS, globals.ARGV = receive()
  local worked, reply = pcall(script)
  send(worked and "reply" or "error", reply)
end
