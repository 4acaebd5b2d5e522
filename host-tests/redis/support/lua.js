// A client whose script runs in a real Lua 5.4, and keeps its keys in a real server.

import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { cache } from "../../runtimes/support/tools.js";

const PROGRAM = process.env.PACELINE_LUA ?? join(cache, "lua/bin/lua");

function toLua(value) {
  if (value === null) return "false";
  if (typeof value !== "object" && typeof value !== "string") return String(value);
  if (Array.isArray(value)) return `{${value.map(toLua)}}`;
  if (typeof value === "string" || Buffer.isBuffer(value)) {
    return `"${Buffer.from(value).toString("hex").replace(/../g, "\\x$&")}"`;
  }
  return `{${Object.entries(value).map(([name, item]) => `[${toLua(name)}]=${toLua(item)}`)}}`;
}

export function startLua(script, client) {
  const child = spawn(PROGRAM, [join(import.meta.dirname, "lua-host.lua")], { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (...values) => child.stdin.write(`${values.map(toLua)}\n`);
  send(script);

  async function run(keys, args) {
    send(keys, args);
    for (;;) {
      const [kind, first, ...rest] = (await lines.next()).value.split(" ").map((word) => Buffer.from(word, "hex"));
      if (`${kind}` === "reply") return `${first}`;
      if (`${kind}` === "error") throw new Error(`${first}`);
      if (`${kind}` === "decode") send(JSON.parse(first));
      else send(await client.callBuffer(`${first}`, ...rest).catch(({ message }) => ({ err: message })));
    }
  }

  // One script runs at a time, as in a server.
  let last = Promise.resolve();
  function evaluate(_, keys, args) {
    const reply = last.then(() => run(keys, args));
    last = reply.catch(() => {});
    return reply;
  }
  return { eval: evaluate, evalsha: evaluate, stop: () => child.stdin.end() };
}
