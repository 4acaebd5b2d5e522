// Ways in which traffic can fill a limiter that has the default `keys` and `queue`. They run in Node and in workerd.

import * as paceline from "paceline";

const { chain, concurrency, distributed, partitioned, slidingLog, tokenBucket } = paceline;

const rate = { limit: 100, per: "3650d" };
const keyed = { ...rate, by: "user" };
const withoutPermits = () => tokenBucket({ ...rate, initial: 0 });
/** Text that is built from pieces would share them, and look smaller than it is. */
const text = (number, length = 0) => JSON.parse(`"${String(number).padStart(length, "k")}"`);

function keys(limiter, { length, plan } = {}) {
  return { limiter, ask: (n) => limiter.attempt({ key: text(n, length), plan }) };
}

function waiters(limiter, request = () => ({})) {
  return { limiter, ask: (n) => limiter.acquire(request(n)) };
}

/** Each builds a limiter, and a way to add the nth item to it. Limiters that it builds besides go to `own`. */
export const FLOODS = {
  "token bucket keys": () => keys(tokenBucket(keyed)),
  "token bucket keys of 128 bytes": () => keys(tokenBucket(keyed), { length: 128 }),
  "token bucket keys with a plan": () => keys(tokenBucket(keyed), { plan: { limit: 5 } }),
  "fixed window keys": () => keys(paceline.fixedWindow(keyed)),
  "sliding counter keys": () => keys(paceline.slidingCounter(keyed)),
  "sliding log keys": () => keys(slidingLog(keyed)),
  "segmented window keys": () => keys(paceline.segmentedWindow(keyed)),
  "keys of a log that counts from release": () => keys(slidingLog({ ...keyed, countFrom: "release" })),
  "dual bucket keys": () => keys(paceline.dualBucket({ requests: 9, tokens: 9, per: "3650d", by: "user" })),
  "concurrency keys": () => keys(concurrency({ limit: 1, by: "user" })),
  "adaptive concurrency keys": () => keys(paceline.adaptiveConcurrency({ by: "user" })),
  "circuit breaker keys": () => keys(paceline.circuitBreaker({ by: "user" })),
  "keys of a chain of three": (own) => keys(chain([1, 2, 3].map(() => own(tokenBucket(keyed))))),
  partitions: () => keys(partitioned({ create: () => tokenBucket(rate) })),
  "partitions that are chains of three": () =>
    keys(partitioned({ create: () => chain([1, 2, 3].map(() => tokenBucket(rate))) })),
  "partitions with keys of 64 KiB": () =>
    keys(partitioned({ create: (key) => tokenBucket({ ...rate, name: key.slice(-20) }) }), { length: 65_536 }),
  waiters: () => waiters(withoutPermits()),
  "waiters, each from its own request": () => ({ ...waiters(withoutPermits()), perRequest: 1 }),
  "waiters with a signal and a timeout": () =>
    waiters(withoutPermits(), () => ({ signal: new AbortController().signal, timeout: "3650d" })),
  "waiters on a chain of three": (own) => waiters(chain([1, 2, 3].map(() => own(withoutPermits())))),
  "waiters with keys of 64 KiB": (own) =>
    waiters(chain([own(withoutPermits()), own(tokenBucket(keyed))]), (n) => ({ key: text(n, 65_536) })),
  "waiters on a partition": () => waiters(partitioned({ create: withoutPermits }), () => ({ key: "one" })),
  "calls to a store that does not answer": (own) => {
    const { promise: closed, resolve: close } = Promise.withResolvers();
    own({ close });
    const store = { run: () => closed.then(() => Promise.reject(new Error("closed"))) };
    const limiter = distributed(own(tokenBucket(keyed)), { store, name: "silent", timeout: "1h" });
    limiter.on("store-error", () => {});
    return waiters(limiter, (n) => ({ key: text(n) }));
  },
};

/**
 * Asks until the first refusal. Gives its reason, how many came before it, and the way to close the limiters.
 * Waiters that come between two pauses count as one request's.
 */
export async function flood(name, pause) {
  const owned = [];
  const own = (limiter) => owned[owned.push(limiter) - 1];
  const { limiter, ask, perRequest = 100 } = FLOODS[name](own);
  let refusal;
  for (let count = 0; refusal === undefined; count++) {
    const hear = ({ reason }) => {
      if (reason !== undefined) refusal ??= { reason, count };
    };
    const answer = ask(count);
    if (!(answer instanceof Promise)) hear(answer);
    else {
      answer.then(hear, ({ code }) => hear({ reason: `the error ${code}` }));
      if (count % perRequest === 0) await pause();
    }
  }
  return { ...refusal, close: () => [limiter, ...owned].forEach((each) => void each.close()) };
}
