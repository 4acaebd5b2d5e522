import type { Lease, Reason } from "../types/lease.js";
import { describe } from "./bad-input.js";

/** Thrown by `wait`, `run` and wrapped functions when the request is refused. */
export class LimitError extends Error {
  override readonly name = "LimitError";
  readonly lease: Lease;
  readonly reason: Reason | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(lease: Lease) {
    const by = lease.name === undefined ? "" : ` by ${describe(lease.name)}`;
    const hint = lease.retryAfterMs === undefined ? "" : `; retry in ${lease.retryAfterMs} ms`;
    const cause = lease.reason === "impossible" ? ", as it costs more than the limit can ever admit at once" : "";
    super(`the request was refused${by}: ${lease.reason}${cause}${hint}`);
    this.lease = lease;
    this.reason = lease.reason;
    this.retryAfterMs = lease.retryAfterMs;
  }
}
