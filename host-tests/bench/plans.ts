// What a plan adds to a decision, through the public API.

import { chain, fixedWindow, type Limiter, tokenBucket } from "paceline";
import { ADDRESSES, race, report } from "./harness.ts";

const MOST = 1.5;
const key = (index: number): string => ADDRESSES[index % ADDRESSES.length] as string;
/** Each key keeps its tier. */
const tier = (index: number): number => (index % ADDRESSES.length) % 3;

function check(isGranted: boolean): void {
  if (!isGranted) throw new Error("a limiter did not give the answer that is being measured");
}

// Large enough never to refuse, and slow enough that every key stays in the table.
const LIMIT = 100_000;
const rate = () => tokenBucket({ name: "rate", limit: LIMIT, per: "1d", by: "customer" });
const quota = (per: string) => fixedWindow({ name: "quota", limit: LIMIT, per, by: "customer" });

type Ask = (limiter: Limiter, count: number) => void;

/** Each way to ask has a limiter of its own, and the one without a plan never sees any. */
async function compare(work: string, build: () => Limiter, fromTable: Ask, asLiteral: Ask): Promise<void> {
  const [plain, first, second] = [build(), build(), build()];
  const times = await race(100_000, {
    plain(count) {
      for (let index = 0; index < count; index++) check(plain.attempt({ key: key(index) }).granted);
    },
    "from a table": (count) => fromTable(first, count),
    "as a literal": (count) => asLiteral(second, count),
  });
  for (const way of ["from a table", "as a literal"] as const) {
    const ratio = times[way] / times.plain;
    const figure = `${times[way].toFixed(0)} ns, ${ratio.toFixed(2)} times the ${times.plain.toFixed(0)} ns without`;
    report(`${work}, plan ${way}`, figure, `${MOST} times`, ratio <= MOST);
  }
}

const LIMITS = [2 * LIMIT, 3 * LIMIT, 4 * LIMIT];
const LONE = LIMITS.map((limit) => ({ rate: limit }));
const CHAINED = LIMITS.map((limit) => ({ rate: limit, quota: limit }));
const BILLED = LIMITS.map((limit, at) => ({
  rate: limit,
  quota: { limit, timeZone: "Europe/Berlin", startDay: 10 + at },
}));

await compare(
  "keyed bucket",
  rate,
  (limiter, count) => {
    for (let at = 0; at < count; at++) check(limiter.attempt({ key: key(at), plan: LONE[tier(at)] }).granted);
  },
  (limiter, count) => {
    for (let at = 0; at < count; at++)
      check(limiter.attempt({ key: key(at), plan: { rate: LIMITS[tier(at)] } }).granted);
  },
);

await compare(
  "chain of two",
  () => chain([rate(), quota("1d")]),
  (limiter, count) => {
    for (let at = 0; at < count; at++) check(limiter.attempt({ key: key(at), plan: CHAINED[tier(at)] }).granted);
  },
  (limiter, count) => {
    for (let at = 0; at < count; at++) {
      const limit = LIMITS[tier(at)];
      check(limiter.attempt({ key: key(at), plan: { rate: limit, quota: limit } }).granted);
    }
  },
);

await compare(
  "chain with a billing month",
  () => chain([rate(), quota("1mo")]),
  (limiter, count) => {
    for (let at = 0; at < count; at++) check(limiter.attempt({ key: key(at), plan: BILLED[tier(at)] }).granted);
  },
  (limiter, count) => {
    for (let at = 0; at < count; at++) {
      const limit = LIMITS[tier(at)];
      const plan = { rate: limit, quota: { limit, timeZone: "Europe/Berlin", startDay: 10 + tier(at) } };
      check(limiter.attempt({ key: key(at), plan }).granted);
    }
  },
);
