// The default classifier. It knows the shapes in which HTTP clients and SDKs report a response.

import { LimitError } from "../errors/limit-error.js";
import { parseRateHeaders } from "../http/rate-headers.js";
import { isRecord } from "../input/options.js";
import type { HeadersLike } from "../types/headers.js";

const OWN_CODES: readonly unknown[] = [
  "invalid-option",
  "invalid-request",
  "invalid-snapshot",
  "closed",
  "out-of-memory",
];

/** Whether the same request may fare better later. */
export function isTransient(status: number): boolean {
  return status === 408 || status === 429 || (status >= 500 && status <= 599 && status !== 501 && status !== 505);
}

export function isWorthRetrying(error: unknown): boolean {
  if (!isRecord(error)) return true;
  if (typeof error.retryable === "boolean") return error.retryable;
  if (error instanceof LimitError) return error.reason !== "circuit-open" && error.retryAfterMs !== undefined;
  if (error.name === "AbortError" || OWN_CODES.includes(error.code)) return false;
  const status = error.status ?? error.statusCode ?? Object(error.response).status;
  return typeof status !== "number" || status < 400 || status > 599 || isTransient(status);
}

/** The delay that an error asks for. A delay of 0 would make a busy loop, so the backoff stands in for it. */
export function retryAfterOf(error: unknown, nowMs: number): number | undefined {
  if (!isRecord(error)) return undefined;
  if (typeof error.retryAfterMs === "number" && error.retryAfterMs > 0) return error.retryAfterMs;
  const headers = error.headers ?? Object(error.response).headers;
  return (isRecord(headers) && parseRateHeaders(headers as HeadersLike, { nowMs }).waitMs) || undefined;
}
