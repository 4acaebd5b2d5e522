import { badInput, describe, mustBe } from "../errors/bad-input.js";
import type { Counts } from "./counts.js";
import { decisiveIndex } from "./headers.js";
import type { Client } from "./keys.js";
import { Limit, type LimitSettings, type ResponseHead, settingsOf } from "./limit.js";
import type { Route } from "./route.js";

type SomeLimits = Limit | readonly Limit[] | null | undefined;

/** A limit, a list that is charged all or nothing, or none. A list's entries that are none are skipped. */
export type Limits = SomeLimits | readonly SomeLimits[];

/** Gives the limits of a request. `rest` is whatever else the framework passes to a handler. */
export type Resolver<Req, Rest extends unknown[]> = (
  request: Req,
  client: Client,
  ...rest: Rest
) => Limits | Promise<Limits>;

/** As many as a request to a shared limiter can have keys. */
const MAX_LIMITS = 32;

export function namedRoute<Req, Rest extends unknown[]>(
  name: string,
  resolver: Resolver<Req, Rest>,
  counts: Counts,
): Route<Req, Rest> {
  const decide: Route<Req, Rest>["decide"] = async (request, client, rest) => {
    const settings = readLimits(name, await resolver(request, client, ...rest));
    if (settings.length === 0) return undefined;
    const { lease: answer, windows } = counts.charge(settings, client);
    const lease = await answer;
    const review = async (response: ResponseHead): Promise<void> => {
      const earned = await Promise.all(settings.map(({ refundWhen }) => refundWhen?.(response)));
      const free = windows.flatMap(({ unit }, at) => (earned[at] ? [[unit, 0]] : []));
      if (free.length === windows.length) await lease.refund();
      else if (free.length > 0) await lease.settle(Object.fromEntries(free));
    };
    const respond = lease.granted ? undefined : settings[decisiveIndex(lease)]?.response;
    return {
      lease,
      respond: respond && ((refused) => respond(refused, request, ...rest)),
      review: settings.some(({ refundWhen }) => refundWhen) ? review : undefined,
    };
  };
  return { holds: false, decide };
}

function readLimits(name: string, limits: Limits): LimitSettings[] {
  const list: readonly unknown[] = [limits].flat(2).filter((limit) => limit !== null && limit !== undefined);
  if (list.length > MAX_LIMITS) {
    throw badInput("invalid-request", `the limiter ${describe(name)} gave over ${MAX_LIMITS} limits`);
  }
  return list.map((limit) => {
    if (limit instanceof Limit) return settingsOf(limit);
    const what = `${Array.isArray(limits) ? "each entry of " : ""}what the limiter ${describe(name)} gives`;
    throw mustBe("invalid-request", what, Array.isArray(limits) ? "a Limit or none" : "a Limit, a list or none", limit);
  });
}
