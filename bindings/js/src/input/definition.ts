import { badInput, describe, tagOf, wrongType } from "../errors/bad-input.js";
import { isPlain } from "./options.js";

/** Text is copied into the wasm memory before the core can refuse it, so it is cut to what is still too long. */
const MOST_COPIED = 512 * 1024;

/** The JSON text of a definition. The core reads it. */
export function definitionText(data: unknown): string {
  if (typeof data === "string") return data.slice(0, MOST_COPIED);
  if (isPlain(data)) return stringify(data).slice(0, MOST_COPIED);
  const bytes = bytesOf(data);
  if (bytes === undefined) throw wrongType("invalid-option", "a definition", "an object, JSON text or its bytes", data);
  try {
    // Streaming forgives a character that the cut has split.
    const stream = bytes.length > MOST_COPIED;
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes.subarray(0, MOST_COPIED), { stream });
  } catch {
    throw badInput("invalid-option", "a definition's bytes must be UTF-8");
  }
}

export function bytesOf(data: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  return tagOf(data) === "ArrayBuffer" ? new Uint8Array(data as ArrayBuffer) : undefined;
}

/** `JSON.stringify` alone would drop a function, and turn NaN into null and a map into `{}`. */
function stringify(data: object): string {
  const paths = new Map<unknown, string>();
  function check(this: unknown, name: string, value: unknown): unknown {
    const outer = paths.get(this) ?? "";
    const path = Array.isArray(this) ? `${outer}[${name}]` : outer === "" ? name : `${outer}.${name}`;
    if (Array.isArray(value) || isPlain(value)) paths.set(value, path);
    else if (typeof value === "bigint") return String(value);
    else if (!(value == null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))) {
      throw badInput("invalid-option", `${path}: a definition holds only JSON; got ${describe(value)}`);
    }
    return value;
  }
  try {
    return JSON.stringify(data, check);
  } catch (error) {
    if (Object(error).code !== undefined) throw error;
    throw badInput("invalid-option", "a definition must not contain itself, or be nested so deeply");
  }
}
