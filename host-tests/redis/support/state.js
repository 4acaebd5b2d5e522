// The whole of a server's state, as the fixtures have it.

import { readFile } from "node:fs/promises";
import { chain, concurrency, fixedWindow, segmentedWindow, slidingCounter, slidingLog, tokenBucket } from "paceline";

export async function readFixture(name) {
  return JSON.parse(await readFile(new URL(`../fixtures/${name}.json`, import.meta.url), "utf8"));
}

/** The definition that the fixtures were written under. */
export function everyRule(clock) {
  const rate = { limit: 10, per: "1m", clock };
  return chain([
    tokenBucket(rate),
    fixedWindow({ ...rate, by: "user" }),
    fixedWindow({ ...rate, align: "first-hit", name: "Log in" }),
    slidingLog(rate),
    slidingLog({ ...rate, countFrom: "release" }),
    slidingCounter(rate),
    segmentedWindow(rate),
    concurrency({ limit: 10, clock }),
  ]);
}

/** The records of version 2 and the buckets of version 1 are binary, and are shown in hexadecimal. */
export const isBinary = (key) => /:v2:\{[^}]*\}[:#]|:token-bucket\./.test(key);
const encodingOf = (key) => (isBinary(key) ? "hex" : "utf8");

export async function dump(client) {
  async function read(key) {
    const type = await client.type(key);
    if (type === "list") return client.lrange(key, 0, -1);
    if (type === "string") return (await client.getBuffer(key)).toString(encodingOf(key));
    const fields = Object.entries(await client.hgetallBuffer(key));
    return Object.fromEntries(fields.map(([field, bytes]) => [field, bytes.toString(encodingOf(key))]).sort());
  }
  // The marks of batches are random.
  const keys = (await client.keys("*")).filter((key) => !key.includes("}!")).sort();
  return Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await read(key)])));
}

export async function load(client, state) {
  for (const [key, value] of Object.entries(state)) {
    // A counter's record may be text.
    const bytes = (text) => Buffer.from(text, text.includes(" ") ? "utf8" : encodingOf(key));
    await client.del(key);
    if (Array.isArray(value)) await client.rpush(key, ...value);
    else if (typeof value === "string") await client.set(key, bytes(value));
    else for (const [field, text] of Object.entries(value)) await client.hset(key, field, bytes(text));
  }
}

export const remaining = ({ limits }) => limits.map((limit) => limit.remaining);

/** Options under which every call reaches the store, and none is answered in its place. */
export const DIRECT = { onError: "deny", timeout: "1d", rememberDenials: false };
