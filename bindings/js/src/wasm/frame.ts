// The wasm memory through which requests go in and answers come out, so that neither side allocates.
// `rust/frame.rs` is the other side, and has the same layout.

import { badInput } from "../errors/bad-input.js";
import { escapeKey } from "./key-escapes.js";

const MAX_KEY_BYTES = 64 * 1024;
const TEXT_BYTES = 4 * MAX_KEY_BYTES;
const MAX_NAMES = 128;
const MAX_READINGS = 256;

// The answer comes first; `lease.ts` reads it.
export const TICKET_INDEX = 5;
export const TICKET_GENERATION = 6;
/** In place of a ticket, when the core is `QUIET`. */
export const DEADLINE = 5;
const READINGS = 12;
/** Where any other answer that is a few numbers starts. */
export const LIST = READINGS + 4 * MAX_READINGS;
const KEYS = LIST + 2 * MAX_READINGS + 3;
const UNITS = KEYS + 3 * MAX_NAMES;
const REAL_UNITS = UNITS + 3 * MAX_NAMES;
const NUMBERS = REAL_UNITS + 3 * MAX_NAMES;

/** The ways to ask. */
export const PEEK = 0;
export const ATTEMPT = 1;
export const ACQUIRE = 2;

/** Stands for `undefined`, and for no key. */
export const NONE = -1;
/** Results beside the answer codes. */
export const QUIET = 60;
export const HAS_STEPS = 61;
export const WAITING = 62;
export const NOTHING = 63;
/** Added to a result when waiters or events need attention. */
export const NEEDS_POLL = 64;

/** A checked key and cost, which the caller can no longer change. */
export type CheckedKey = string | readonly (readonly [name: string, key: string])[] | undefined;
export type CheckedCost = number | readonly (readonly [unit: string, cost: number])[];

const encoder = new TextEncoder();
let memory: WebAssembly.Memory;
let address = 0;
let numberView: Float64Array = new Float64Array();
let textView: Uint8Array = new Uint8Array();
/** Where the text that was written last ends. */
let textEnd = 0;

export function attachFrame(moduleMemory: WebAssembly.Memory, frameAddress: number): void {
  memory = moduleMemory;
  address = frameAddress;
}

/** Growing the memory empties the old views, so every use goes through a check for that. */
function renewViews(): void {
  numberView = new Float64Array(memory.buffer, address, NUMBERS);
  textView = new Uint8Array(memory.buffer, address + 8 * NUMBERS, TEXT_BYTES);
}

export function numbers(): Float64Array {
  if (numberView.length === 0) renewViews();
  return numberView;
}

export function copyAnswer(members: number): Float64Array {
  return numbers().slice(0, READINGS + 4 * members);
}

/** Writes text at `start`, and returns where it ends. */
function writeText(text: string, start: number): number {
  if (textView.length === 0) renewViews();
  const length = text.length;
  // For short ASCII, a loop is several times cheaper than a call to the encoder.
  if (length > 64 || start > MAX_KEY_BYTES) return encodeText(text, start);
  const bytes = textView;
  let seen = 0;
  for (let index = 0; index < length; index++) {
    const code = text.charCodeAt(index);
    seen |= code;
    bytes[start + index] = code;
  }
  return seen > 127 ? encodeText(text, start) : start + length;
}

function encodeText(given: string, start: number): number {
  const text = escapeKey(given);
  const { read, written } = encoder.encodeInto(text, textView.subarray(start, start + MAX_KEY_BYTES));
  if (read < text.length) {
    throw badInput("invalid-request", `the key is too long: the most is ${MAX_KEY_BYTES} bytes (64 KiB)`);
  }
  return start + written;
}

function writeNamed(pairs: readonly (readonly [string, string | number])[], at: number): void {
  if (pairs.length > MAX_NAMES)
    throw badInput("invalid-request", `a key or a cost can have at most ${MAX_NAMES} names`);
  const view = numbers();
  for (const [name, value] of pairs) {
    view[at++] = textEnd;
    textEnd = writeText(name, textEnd);
    view[at++] = textEnd;
    if (typeof value === "string") textEnd = writeText(value, textEnd);
    view[at++] = typeof value === "string" ? textEnd : value;
  }
}

/** Starts a new request with this key, and returns the number that stands for it. */
export function writeKey(key: CheckedKey): number {
  if (typeof key === "string") {
    textEnd = writeText(key, 0);
    return textEnd;
  }
  textEnd = 0;
  if (key === undefined) return NONE;
  writeNamed(key, KEYS);
  return -2 - key.length;
}

/** Adds a cost to the request that `writeKey` started, and returns the number that stands for it. */
export function writeCost(cost: CheckedCost, at = UNITS): number {
  if (typeof cost === "number") return cost;
  writeNamed(cost, at);
  return -1 - cost.length;
}

export function writeRealCost(cost: CheckedCost): number {
  return writeCost(cost, REAL_UNITS);
}

/** Lists members for the core to read, and returns how many there are. */
export function writeTags(members: readonly { readonly tag: number }[], limits: readonly number[] = []): number {
  const view = numbers();
  let at = LIST;
  for (const { tag } of members) view[at++] = tag;
  // The limit that each had at a grant, for a settlement.
  for (let index = 0; index < members.length; index++) view[at++] = limits[index] ?? 0;
  return members.length;
}

/** An id as the number by which the core names it in the frame. */
export function tagOfId(id: bigint): number {
  return Number(BigInt.asUintN(53, id));
}
