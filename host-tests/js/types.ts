// Only type-checked: the compiler knows a chain's members by name, and programs from before it did still compile.

import {
  adaptiveConcurrency,
  type BucketOptions,
  chain,
  circuitBreaker,
  concurrency,
  distributed,
  dualBucket,
  fixedWindow,
  fromDefinition,
  granted,
  type Limiter,
  type LimiterRecord,
  type LimitRequest,
  type Plan,
  pacer,
  partitioned,
  presets,
  type RequestOptions,
  type Requests,
  type SharedLimiter,
  type Store,
  slidingLog,
  tokenBucket,
} from "paceline";
import { expressMiddleware, fetchMiddleware, honoMiddleware, type RouteOptions, throttledFetch } from "paceline/http";

declare const store: Store;
declare const text: string;
declare const isPaid: boolean;

const rate = tokenBucket({ name: "rate", limit: 10, per: "1s", by: "customer", blockFor: "1m" });
const api = chain([
  rate,
  fixedWindow({ name: "monthly", limit: 1000, per: "1mo", by: "customer", timeZone: "UTC", startDay: 3 }),
  concurrency({ limit: 3, enforce: false }),
]);

// In a literal
api.attempt({ key: "c", plan: { rate: 100, monthly: { limit: 5, timeZone: "Europe/Berlin", startDay: 31 } } });
api.attempt({ plan: isPaid ? { rate: 100 } : undefined });
api.attempt({ plan: null });
// @ts-expect-error
api.attempt({ plan: { rate: 100, monthy: 5 } });
// @ts-expect-error
api.attempt({ plan: { monthly: { limit: 5, startday: 3 } } });
// @ts-expect-error
api.attempt({ plan: { rate: "100" } });
// @ts-expect-error
api.attempt({ plan: "paid" });
// @ts-expect-error
api.attempt({ plan: Promise.resolve({ rate: 1 }) });
// @ts-expect-error
api.attempt({ plan: { rate: 1 }, kye: "c" });

// In a variable, a table or an interface
const paid = { rate: 100, monthly: { limit: 50_000, startDay: 31 } };
const misspelt = { rate: 100, monthy: 5 };
const tiers = { free: { rate: 1 }, paid };
interface Tier {
  rate: number;
  monthly?: { limit: number };
}
declare const tier: Tier;
const stated: Plan<"rate" | "monthly"> = { rate: 1 };
api.attempt({ plan: paid });
api.attempt({ plan: tiers[isPaid ? "paid" : "free"] });
api.attempt({ plan: tier });
api.attempt({ plan: stated });
// @ts-expect-error
api.attempt({ plan: misspelt });
// @ts-expect-error
api.attempt({ plan: { paid, misspelt }[isPaid ? "paid" : "misspelt"] });

// In every call
api.peek({ plan: paid });
api.acquire({ plan: paid });
api.wait({ plan: paid });
api.statistics({ plan: paid });
export const ran: Promise<number> = api.run((lease) => lease.used, { plan: paid });
export const wrapped: (id: string) => Promise<string> = api.wrap(
  (id: string) => id,
  (id) => ({ key: id, plan: paid }),
);
api.override(paid, { key: "c", expireAfter: "2d" });
export const given: number = api.adjust(5, { key: "c", member: "monthly" });
api.reset({ member: text });
// @ts-expect-error
api.peek({ plan: misspelt });
// @ts-expect-error
api.acquire({ plan: misspelt });
// @ts-expect-error
api.wait({ plan: misspelt });
// @ts-expect-error
api.statistics({ plan: misspelt });
// @ts-expect-error
api.run(() => {}, { plan: misspelt });
// @ts-expect-error
api.wrap(() => {}, { plan: misspelt });
const requestOf = (key: string) => ({ key, plan: misspelt });
// @ts-expect-error
api.wrap((id: string) => id, requestOf);
// @ts-expect-error
api.override(misspelt, { key: "c" });
// @ts-expect-error
api.adjust(5, { member: "monthy" });
// @ts-expect-error
api.reset({ member: "monthy" });
// @ts-expect-error
api.pause("1s", { member: "monthy" });
// @ts-expect-error
api.resume({ member: "monthy" });
// @ts-expect-error
api.sync({}, { member: "monthy" });
// @ts-expect-error
api.reconfigure({ limit: 5 }, { key: "c" });

// Through every way to build
const own: LimiterRecord = {
  attempt: () => granted(),
  acquire: () => granted(),
  statistics: () => ({}),
  replenish: () => false,
};
const shared = distributed(api, { store, name: "api" });
const nested = chain([
  chain([shared, slidingLog({ name: "log", unit: "images", limit: 1, per: 1 })], { name: "inner" }),
  dualBucket({ requests: 1, tokens: 1 }),
  presets.anthropic(),
  pacer(5, { name: "pace" }),
  circuitBreaker({ name: "breaker" }),
  adaptiveConcurrency(),
  own,
]);
nested.acquire({ plan: { rate: 1, log: 1, images: 1, tokens: 1, inputTokens: 1 } });
nested.reset({ member: "pace" });
nested.reset({ member: "breaker" });
shared.attempt({ plan: paid });
rate.attempt({ plan: { limit: 5, per: "1s" } });
tokenBucket({ limit: 1, per: 1 }).override({ limit: 5 });
// @ts-expect-error
nested.acquire({ plan: { rate: 1, token: 1 } });
// @ts-expect-error
shared.attempt({ plan: misspelt });
// @ts-expect-error
shared.override(misspelt, { key: "c" });
// @ts-expect-error
shared.adjust(1, { member: "monthy" });
// @ts-expect-error
distributed(chain([tokenBucket({ limit: 1, per: 1 }), rate]), { store, name: "a" }).attempt({ plan: misspelt });
// @ts-expect-error
presets.openai().attempt({ plan: { inputTokens: 1 } });
// @ts-expect-error
rate.attempt({ plan: { limt: 5 } });

// Where names are not known
declare const options: BucketOptions;
declare const fromDatabase: Record<string, number>;
declare const anyPlan: Plan;
declare const anyRequest: RequestOptions;
const list = [rate, tokenBucket({ name: "other", limit: 1, per: 1 })];
chain(list).attempt({ plan: { rate: 1, other: 1 } });
chain([rate, ...list]).attempt({ plan: misspelt });
chain([rate, tokenBucket(options)]).attempt({ plan: misspelt });
chain([rate, partitioned({ create: () => rate })]).attempt({ plan: misspelt });
tokenBucket({ name: text, limit: 1, per: 1 }).attempt({ plan: misspelt });
fromDefinition(api.definition()).adjust(1, { member: "any" });
fromDefinition(new Uint8Array()).attempt({ plan: tier });
api.attempt({ plan: fromDatabase });
api.attempt({ plan: anyPlan });
api.attempt({ plan: JSON.parse(text) });
api.attempt(anyRequest);
api.override(api.overrides()[0]?.plan ?? {});

// Programs that name no member
export const plain: Limiter[] = [rate, api, nested, pacer(1), circuitBreaker(), tokenBucket({ limit: 1, per: 1 })];
export const asks: Requests = api;
export const sharedPlain: SharedLimiter = shared;
export const record: LimiterRecord = api;
export const factory: (options: BucketOptions) => Limiter = tokenBucket;
export const built: Limiter[] = [options].map(tokenBucket);
export const picked = { tokenBucket, slidingLog, concurrency }[isPaid ? "tokenBucket" : "slidingLog"](options);
export let changing = rate;
changing = api;
changing = pacer(1, { name: "pace" });
changing = plain[0] as Limiter;
export let changingShared = shared;
changingShared = distributed(rate, { store, name: "other" });
list.push(concurrency({ limit: 1 }));
new Map([["rate", rate]]).set("api", api);
(isPaid ? rate : api).run(() => 1);
(isPaid ? rate : shared).run(() => 1, { key: "c" });
api.run<number>(() => 1, { key: "c" });
api.member(text)?.member("missing");
export const pass = (request?: LimitRequest) => api.attempt(request);
export const same = (request: Parameters<Limiter["attempt"]>[0]) => api.attempt(request);
export const generic = <Given extends Limiter>(limiter: Given) => chain([limiter, rate]).attempt({ key: "c" });
throttledFetch(api, { request: () => ({ key: "c", plan: paid }) });
fetchMiddleware()(shared, async () => new Response());
export const share = <Given extends Limiter>(limiter: Given): SharedLimiter =>
  distributed(limiter, { store, name: "a" });
export const join = <Given extends Limiter>(...limiters: Given[]): Limiter => chain(limiters);
export const pair = <Given extends Limiter>(limiter: Given): Limiter => chain([limiter, rate]);
export const named = <Name extends string>(name: Name): Limiter => tokenBucket({ name, limit: 1, per: 1 });
export const spied: Limiter = { ...api, attempt: (request) => api.attempt(request) };
export const fake: Pick<Limiter, "attempt" | "adjust"> = { attempt: () => granted(), adjust: (delta) => delta };
export const reading: Pick<Limiter, "attempt"> = {
  attempt: (request?: LimitRequest) => own.attempt({ cost: Number(request) }),
};

expressMiddleware()(api, { plan: () => tiers[isPaid ? "paid" : "free"] });
expressMiddleware()(own, { plan: misspelt });
honoMiddleware()(shared, { plan: async ({ req }) => (req.path === "/" ? paid : undefined) });
fetchMiddleware()(api, () => new Response(), { plan: paid, cost: (request) => request.url.length });
declare const routeOptions: RouteOptions<Request, []>;
fetchMiddleware()(api, () => new Response(), routeOptions);
// @ts-expect-error
expressMiddleware()(api, { plan: () => misspelt });
// @ts-expect-error
honoMiddleware()(shared, { plan: async () => ({ monthy: 5 }) });
// @ts-expect-error
fetchMiddleware()(api, () => new Response(), { plan: misspelt });

const declared: Limiter<"rate" | "monthly"> = fromDefinition(text);
declared.attempt({ plan: paid });
// @ts-expect-error
declared.attempt({ plan: misspelt });
