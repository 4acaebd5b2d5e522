// Keys that come from a request. A client can put anything there, and none of it may cause an error.

import { badInput } from "../errors/bad-input.js";
import { needsEscapes } from "../wasm/key-escapes.js";

/** Whose request it is. */
export interface Client {
  /** The id of the signed-in user, if any. */
  readonly user: string | undefined;
  /** The key of the client's address, as `ipKey` gives it. */
  readonly address: string;
}

/** In any script, this much text fits in the core's longest key. Longer keys that start alike count as one. */
const MAX_KEY_LENGTH = 16_384;
/** An escape takes four bytes, where any other character takes at most three. */
const MAX_ESCAPED_LENGTH = (MAX_KEY_LENGTH * 3) / 4;

/**
 * A value as a key, or `undefined` if it is none: missing, empty, or a structure that a JSON body could vary.
 * What no client can send is the program's mistake, and an error about `source`.
 */
export function keyText(value: unknown, source: string): string | undefined {
  if (typeof value === "function") {
    throw badInput("invalid-request", `${source} is a function; call it, and give the key itself`);
  }
  if (typeof (value as PromiseLike<unknown> | null | undefined)?.then === "function") {
    throw badInput("invalid-request", `${source} is a promise; await it`);
  }
  if (value instanceof ArrayBuffer) return hex(new Uint8Array(value));
  if (ArrayBuffer.isView(value)) return hex(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  const toText = (value as object | null | undefined)?.toString;
  const isText =
    typeof value === "object"
      ? typeof toText === "function" && toText !== Object.prototype.toString && !Array.isArray(value)
      : typeof value === "string" || typeof value === "number" || typeof value === "bigint";
  const text = isText ? String(value) : "";
  return text.slice(0, needsEscapes(text) ? MAX_ESCAPED_LENGTH : MAX_KEY_LENGTH) || undefined;
}

/** Decoding bytes as text would make one key of all that are not UTF-8. */
function hex(bytes: Uint8Array): string | undefined {
  const kept = bytes.subarray(0, MAX_KEY_LENGTH / 2);
  return Array.from(kept, (byte) => byte.toString(16).padStart(2, "0")).join("") || undefined;
}

/** The given key, else the user's, else the address's. No given key can pose as one of those. */
export function keyOr(given: string | undefined, client: Client): string {
  if (given !== undefined) return /^(ip|user|key):/.test(given) ? `key:${given}` : given;
  return client.user === undefined ? `ip:${client.address}` : `user:${client.user}`;
}
