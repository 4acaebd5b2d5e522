// What a call asks of the limiter.

import type { LimiterHandle } from "../engine/handle.js";
import { badInput } from "../errors/bad-input.js";
import { isRecord } from "../input/options.js";
import { requestOptions } from "../input/request.js";
import type { HeaderProfile } from "../types/headers.js";
import type { LimitRequest, RequestOptions } from "../types/request.js";

/** The cost of a call to this path, where the limiter's members stand for GitHub's quotas. */
export function resourceCost(
  handle: LimiterHandle | undefined,
  profile: HeaderProfile | undefined,
  path: string,
): RequestOptions | undefined {
  const cost = handle?.open().runtime.engine.resourceCost(handle.id, profile === "github", path);
  return cost && { cost: Object.fromEntries(cost) };
}

/** Lays the user's request over the usual one. Named keys are joined, so that a tenant can stand beside a model. */
export function mergeRequests(usual: LimitRequest | undefined, given: LimitRequest | undefined): RequestOptions {
  const [under, over] = [requestOptions(usual), requestOptions(given)];
  if (usual === undefined) return over;
  const key = isRecord(under.key) && isRecord(over.key) ? { ...under.key, ...over.key } : (over.key ?? under.key);
  return { ...over, cost: over.cost ?? under.cost, key };
}

export function checkNeedsNoRequest(handle: LimiterHandle | undefined, profile: HeaderProfile | undefined): void {
  const hasCost = resourceCost(handle, profile, "") !== undefined;
  for (const { by, unit = "requests" } of handle?.members ?? []) {
    if (by === undefined && (hasCost || unit.toLowerCase() === "requests")) continue;
    const need = by === undefined ? `cost in "${unit}"` : `key "${by}"`;
    throw badInput("invalid-option", `the option "request" is required, to give each call's ${need}`);
  }
}
