import type { Duration } from "./options.js";
import type { ControlOptions } from "./request.js";

type FieldValue = string | number | readonly string[] | null | undefined;

/** `Headers`, pairs of name and value, or a plain object such as Node's. */
export type HeadersLike = Headers | Iterable<readonly [string, FieldValue]> | Readonly<Record<string, FieldValue>>;

/** Whose headers to read. `"auto"` reads them all. */
export type HeaderProfile = "auto" | "openai" | "anthropic" | "github" | "ietf" | "stripe" | "aws";

export interface SyncOptions<Name extends string = string> extends ControlOptions<Name> {
  profile?: HeaderProfile | undefined;
  /** The longest pause that a server can cause; 5 minutes by default. */
  maxPause?: Duration | undefined;
}
