import type { Duration } from "./options.js";
import type { ControlOptions } from "./request.js";

type FieldValue = string | number | readonly string[] | null | undefined;

/** `Headers`, pairs of name and value, or a plain object such as Node's. */
export type HeadersLike = Headers | Iterable<readonly [string, FieldValue]> | Readonly<Record<string, FieldValue>>;

/** Whose headers to read. `"auto"` reads them all. */
export type HeaderProfile = "auto" | "openai" | "anthropic" | "github" | "ietf" | "stripe" | "aws";

export interface SyncOptions<Name extends string = string> extends ControlOptions<Name> {
  profile?: HeaderProfile | undefined;
  /** The longest that a caller waits at a server's request; 5 minutes by default. A longer wait refuses callers. */
  maxPause?: Duration | undefined;
  /** The response's status. With it, an error that names no time is held for as long as its provider asks. */
  status?: number | undefined;
  /** The start of an error's body. Only this tells GitHub's secondary limit from another 403. */
  body?: string | undefined;
  /** How many refusals in a row this makes. A hold that names no time grows with it. */
  attempt?: number | undefined;
  /** Holds members, where it can, in place of draining them, so that `resume` undoes it. */
  revocable?: boolean | undefined;
}
