// What one decision costs through the public API, clock included, beside the peers.

import { MemoryStore, type Options } from "express-rate-limit";
import { RateLimiter } from "limiter";
import { chain, type Lease, tokenBucket } from "paceline";
import { RateLimiterMemory, type RateLimiterRes } from "rate-limiter-flexible";
import { ADDRESSES, race, reportSpeed } from "./harness.ts";

const key = (index: number): string => ADDRESSES[index % ADDRESSES.length] as string;

function check(isAsExpected: boolean): void {
  if (!isAsExpected) throw new Error("a limiter did not give the answer that is being measured");
}

// Large enough never to refuse, and slow enough that every key stays in debt and in the table.
const LIMIT = 100_000;
const DAY_MS = 86_400_000;
const keyed = (limit = LIMIT) => tokenBucket({ limit, per: DAY_MS, by: "address" });

/** The least that a keyed limiter can do in JavaScript. It gives the permits that remain, or -1. */
function bareGcra(): (key: string) => number {
  const arrivals = new Map<string, number>();
  const spacing = DAY_MS / LIMIT;
  return (key) => {
    const now = performance.now();
    const next = Math.max(arrivals.get(key) ?? now, now) + spacing;
    if (next - now > DAY_MS) return -1;
    arrivals.set(key, next);
    return Math.floor((DAY_MS - (next - now)) / spacing);
  };
}

/** Reads what any middleware does. */
const hasMore = (lease: Lease): boolean => lease.granted && lease.remaining > 0;

async function keyedGrant(): Promise<void> {
  const [ours, flexible, bare] = [
    keyed(),
    new RateLimiterMemory({ points: LIMIT, duration: DAY_MS / 1000 }),
    bareGcra(),
  ];
  const store = new MemoryStore();
  store.init({ windowMs: DAY_MS } as Options);
  const times = await race(100_000, {
    ours(count) {
      for (let index = 0; index < count; index++) check(hasMore(ours.attempt({ key: key(index) })));
    },
    async flexible(count) {
      for (let index = 0; index < count; index++) check((await flexible.consume(key(index))).remainingPoints > 0);
    },
    async store(count) {
      for (let index = 0; index < count; index++) check(LIMIT - (await store.increment(key(index))).totalHits > 0);
    },
    bare(count) {
      for (let index = 0; index < count; index++) check(bare(key(index)) > 0);
    },
  });
  reportSpeed("keyed grant, reading remaining", times.ours, "rate-limiter-flexible", times.flexible, 4);
  reportSpeed("keyed grant, reading remaining", times.ours, "express-rate-limit's store", times.store, 1.25);
  reportSpeed("keyed grant, reading remaining", times.ours, "a bare Map and GCRA", times.bare, 1 / 2);
}

async function keyedDenial(): Promise<void> {
  const [ours, flexible] = [keyed(1), new RateLimiterMemory({ points: 1, duration: DAY_MS / 1000 })];
  for (const key of ADDRESSES) await Promise.all([ours.wait({ key }), flexible.consume(key)]);
  const times = await race(50_000, {
    ours(count) {
      for (let index = 0; index < count; index++) {
        const lease = ours.attempt({ key: key(index) });
        check(!lease.granted && (lease.retryAfterMs as number) > 0);
      }
    },
    async flexible(count) {
      let denied = 0;
      for (let index = 0; index < count; index++) {
        try {
          await flexible.consume(key(index));
        } catch (refusal) {
          if ((refusal as RateLimiterRes).msBeforeNext > 0) denied++;
        }
      }
      check(denied === count);
    },
  });
  reportSpeed("keyed denial", times.ours, "rate-limiter-flexible", times.flexible, 10);
}

async function unkeyedGrant(): Promise<void> {
  const ours = tokenBucket({ limit: 1e9, per: DAY_MS });
  const peer = new RateLimiter({ tokensPerInterval: 1e9, interval: DAY_MS });
  const times = await race(200_000, {
    ours(count) {
      for (let index = 0; index < count; index++) check(ours.attempt().granted);
    },
    peer(count) {
      for (let index = 0; index < count; index++) check(peer.tryRemoveTokens(1));
    },
  });
  reportSpeed("unkeyed grant", times.ours, "limiter", times.peer, 1 / 1.2);
}

async function chainsOfThree(): Promise<void> {
  const shared = (limit: number) => tokenBucket({ limit, per: DAY_MS });
  const [single, threeKeyed] = [keyed(), chain([keyed(), keyed(2 * LIMIT), keyed(3 * LIMIT)])];
  const oneKeyed = chain([keyed(), shared(1e9), shared(2e9)]);
  const times = await race(100_000, {
    single(count) {
      for (let index = 0; index < count; index++) check(hasMore(single.attempt({ key: key(index) })));
    },
    oneKeyed(count) {
      for (let index = 0; index < count; index++) check(hasMore(oneKeyed.attempt({ key: key(index) })));
    },
    threeKeyed(count) {
      for (let index = 0; index < count; index++) check(hasMore(threeKeyed.attempt({ key: key(index) })));
    },
  });
  reportSpeed("chain of three, one keyed", times.oneKeyed, "a single keyed limit", times.single, 1 / 2);
  reportSpeed("chain of three, all keyed", times.threeKeyed, "a single keyed limit", times.single, 1 / 2);
}

for (const row of [keyedGrant, keyedDenial, unkeyedGrant, chainsOfThree]) await row();
