import { badInput, type Code, describe, mustBe, tagOf, wrongType } from "../errors/bad-input.js";

/** A name, the `typeof` its value, and the value as text. The core checks them. */
export type OptionTriple = [name: string, type: string, text: string];

const MAX_OPTIONS = 64;
/** Text is copied into the wasm memory before the core can refuse it, so none longer than the longest key goes there. */
export const MAX_TEXT = 64 * 1024;

/** Cuts text that is too long down to text that is still too long. */
export const clipped = (text: string): string => text.slice(0, MAX_TEXT + 1);

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** For a record whose fields are listed: a promise, a map or a date has none, and would pass for an empty one. */
export function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && ["Object", "Module"].includes(tagOf(value));
}

export function checkOptions(options: unknown): asserts options is Record<string, unknown> {
  if (!isPlain(options)) throw wrongType("invalid-option", "the options", "an object", options);
}

/** Flattens options for the core, giving nested ones dotted names. */
export function flatten(options: unknown, prefix = ""): OptionTriple[] {
  checkOptions(options);
  const entries = Object.entries(options);
  if (entries.length > MAX_OPTIONS) throw badInput("invalid-option", `there are over ${MAX_OPTIONS} options`);
  const triples = entries.flatMap(([name, value]): OptionTriple[] => {
    if (value === undefined) return [];
    if (prefix === "" && isRecord(value) && Object.keys(value).length > 0) return flatten(value, `${name}.`);
    if (name === "queue" || name === "keys") {
      if (isRecord(value)) return [];
      throw mustBe(
        "invalid-option",
        `"${name}"`,
        `an object such as { ${name === "keys" ? "max" : "limit"}: 100 }`,
        value,
      );
    }
    if (name === "by" && typeof value === "function") {
      throw mustBe(
        "invalid-option",
        '"by"',
        'the name of a key, such as "user", which each call then gives as { key }',
        value,
      );
    }
    if (["string", "number", "bigint", "boolean"].includes(typeof value)) {
      const [known, text] = [clipped(prefix + name), String(value)];
      if (text.length <= MAX_TEXT) return [[known, typeof value, text]];
      throw mustBe("invalid-option", `the option ${describe(known)}`, `at most ${MAX_TEXT} characters`, text);
    }
    throw mustBe("invalid-option", `the option ${describe(prefix + name)}`, "a number, text or a boolean", value);
  });
  refuseRepeats(triples, "invalid-option");
  return triples;
}

/** The core lets a name replace itself, which `{ queue: { limit }, "queue.limit" }` must not do unnoticed. */
export function refuseRepeats(triples: readonly OptionTriple[], code: Code): void {
  const names = new Set<string>();
  for (const [name] of triples) {
    if (names.has(name)) throw badInput(code, `the option ${describe(name)} is given twice`);
    names.add(name);
  }
}

/** For options that JavaScript reads itself. */
export function refuseUnknown(options: object, known: readonly string[], prefix = ""): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw badInput(
      "invalid-option",
      `unknown option ${describe(prefix + unknown)}; the options here are: ${known.join(", ")}`,
    );
  }
}

/** For options that are callbacks, if they are given. */
export function checkFunctions(options: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && typeof value !== "function")
      throw mustBe("invalid-option", `"${name}"`, "a function", value);
  }
}
