// A store against the core: the same seeded history goes to both, and every answer must match.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as paceline from "paceline";
import { randomSource } from "./rig.js";

const STEPS = 150;
const DAY = 86_400_000;

const PERIODS = [7, 333.333, 1000, 60_001, 3_600_000, 30 * DAY, 30 * DAY + 1];

const POLICIES = {
  tokenBucket: ({ pick }, { limit }) => ["tokenBucket", { burst: pick([limit, 2 * limit, Math.ceil(limit / 3)]) }],
  "tokenBucket that starts low": ({ upTo }, { limit }) => ["tokenBucket", { initial: upTo(limit), by: undefined }],
  leakyBucket: () => ["leakyBucket", {}],
  fixedWindow: () => ["fixedWindow", {}],
  "fixedWindow from the first hit": () => ["fixedWindow", { align: "first-hit" }],
  slidingLog: () => ["slidingLog", {}],
  "slidingLog from release": ({ pick }, { per }) => [
    "slidingLog",
    { countFrom: "release", expireAfter: pick([per, 500]) },
  ],
  slidingCounter: () => ["slidingCounter", {}],
  segmentedWindow: ({ pick }) => ["segmentedWindow", { segments: pick([1, 3, 10, 997]) }],
  concurrency: (_, { per }) => ["concurrency", { per: undefined, expireAfter: per }],
};

function drawMember(random, limits, policy, per, extra) {
  const common = { limit: random.pick(limits), per, by: random.pick([undefined, "user"]), ...extra };
  const [factory, own] = POLICIES[policy](random, common);
  return { factory, options: { ...common, ...own }, per };
}

function figures({ status, reason, retryAfterMs, limits }) {
  return { status, reason, retryAfterMs, limits };
}

let runs = 0;

async function compare({ start, storeFor }, random, members) {
  const clock = new paceline.ManualClock(start + random.upTo(DAY));
  const build = () => {
    const parts = members.map(({ factory, options }) => Reflect.get(paceline, factory)({ ...options, clock }));
    return parts.length === 1 ? parts[0] : paceline.chain(parts);
  };
  const core = build();
  const store = storeFor(clock, random.pick([1, 4]));
  const shared = paceline.distributed(build(), {
    store,
    name: `run ${runs++}`,
    onError: "deny",
    rememberDenials: false,
  });
  shared.on("store-error", ({ error }) => history.push(error.message));
  const history = [JSON.stringify(members)];
  const bys = [...new Set(members.flatMap(({ options }) => options.by ?? []))];
  const periods = new Set(members.map(({ options }) => options.per));
  const leases = [];
  let hint = 1;

  const amount = (member = random.pick(members)) => {
    const { limit } = member.options;
    return random.pick([1, 1, 2, random.upTo(limit), random.upTo(Math.ceil(limit / 8)), limit, 0]);
  };
  const drawCost = () => {
    const counted = members.filter(({ options }) => options.unit);
    if (counted.length === 0) return amount();
    return Object.fromEntries(
      counted.filter(() => random.next() < 0.8).map((each) => [each.options.unit, amount(each)]),
    );
  };
  const drawKey = () =>
    bys.length === 0 ? {} : { key: Object.fromEntries(bys.map((by) => [by, random.pick(["a", "b"])])) };
  const drawHeaders = () => ({
    "ratelimit-limit": 1 + random.upTo(4),
    "ratelimit-remaining": random.pick([0, amount()]),
    "ratelimit-reset": random.upTo(2),
  });
  const both = async (call, ...args) => {
    history.push(`${call} ${JSON.stringify(args)}`);
    return [core[call](...args), await shared[call](...args)];
  };
  const ask = async (call, request) => {
    const pair = await both(call, request);
    assert.deepEqual(figures(pair[1]), figures(pair[0]));
    if (pair[0].granted || members.length === 1) assert.equal(pair[1].name, pair[0].name);
    hint = pair[0].retryAfterMs ?? hint;
    if (call === "attempt" && pair[0].granted) leases.push({ pair, step: history.length });
  };
  const act = async (call, ...args) => {
    const { pair = [], step } = random.pick(leases.slice(-12)) ?? {};
    history.push(`${call} of ${step} ${JSON.stringify(args)}`);
    for (const lease of pair) await lease[call](...args);
  };
  const advance = () => {
    const { per } = random.pick(members);
    const ms = Math.ceil(random.pick([1, hint, hint - 1, per / 50, per / 9, random.next() * per, per, 0]));
    history.push(`advance ${Math.min(ms, 90 * DAY)}`);
    clock.advance(Math.min(ms, 90 * DAY));
  };
  const adjust = async () => {
    const { options } = random.pick(members);
    if (options.per === undefined) return;
    const args = [random.pick([1, -1]) * amount({ options }), options.by && { key: random.pick(["a", "b"]) }];
    history.push(`adjust ${options.name} ${JSON.stringify(args)}`);
    core.member(options.name).adjust(...args);
    await shared.member(options.name).adjust(...args);
  };
  const reconfigure = async () => {
    const { options } = random.pick(members);
    if (options.initial !== undefined) return;
    const changes = { limit: Math.max(options.limit + random.pick([-1, 1, 5]), 1) };
    // In a store, a period that comes back finds the usage that it left, and a twin's may be found too.
    const per = random.pick(PERIODS);
    if (options.per && !periods.has(per)) changes.per = per;
    periods.add(changes.per);
    history.push(`reconfigure ${options.name} ${JSON.stringify(changes)}`);
    for (const limiter of [core, shared]) limiter.member(options.name).reconfigure(changes);
    // The store converts a key when it is next asked about it; the core converts all at once.
    for (const key of ["a", "b"]) await ask("attempt", { cost: 0, ...(bys.length > 0 && { key }) });
  };
  const steps = [
    ...Array(10).fill(() => ask("attempt", { cost: drawCost(), ...drawKey() })),
    ...Array(5).fill(advance),
    ...Array(2).fill(() => ask("peek", { cost: drawCost(), ...drawKey() })),
    ...Array(2).fill(() => act("settle", drawCost())),
    ...Array(2).fill(() => act("release")),
    () => act("refund"),
    async () => {
      const [expected, actual] = await both("statistics", drawKey());
      assert.equal(actual.available, expected.available);
    },
    () =>
      random.pick([
        adjust,
        adjust,
        reconfigure,
        () => both("sync", drawHeaders(), { ...random.pick([{}, drawKey()]), maxPause: random.pick(["5m", "1s"]) }),
        () => both("pause", random.upTo(Math.ceil(members[0].per)), random.pick([{}, drawKey()])),
        () => both("resume", random.pick([{}, drawKey()])),
        async () => {
          // The store orders grants by its clock, which never stands still outside a test.
          clock.advance(1);
          await both("reset", drawKey());
        },
      ])(),
  ];

  try {
    await ask("attempt", { cost: 0, ...drawKey() });
    for (let step = 0; step < STEPS; step++) await random.pick(steps)();
  } catch (error) {
    error.message = `${history.map((line, at) => `${at + 1}: ${line}`).join("\n")}\n${error.message}`;
    throw error;
  }
}

/** Declares the tests. `storeFor(clock, shards)` makes the store, and `limits` are those to draw from. */
export function testAgainstCore({ seeds, limits, ...subject }) {
  const count = Number(process.env.PACELINE_SEEDS ?? seeds);

  for (const [index, policy] of Object.keys(POLICIES).entries()) {
    test(`${policy} decides as the core does`, async () => {
      for (let seed = 0; seed < count; seed++) {
        const random = randomSource(100_000 * index + seed);
        const per = PERIODS.at(-1 - (seed % PERIODS.length));
        await compare(subject, random, [drawMember(random, limits, policy, per, { name: "only" })]);
      }
    });
  }

  for (const [what, policies, rounds] of [
    ["chains", Object.keys(POLICIES), 4 * count],
    ["chains of fixed windows", ["fixedWindow", "fixedWindow from the first hit"], 2 * count],
    ["chains of buckets", ["tokenBucket", "leakyBucket"], count],
  ]) {
    test(`${what} decide as the core does`, async () => {
      for (let seed = 0; seed < rounds; seed++) {
        const random = randomSource(5_000_000 + seed);
        const hasUnits = random.next() < 0.5;
        const scale = random.upTo(PERIODS.length - 2);
        const members = Array.from({ length: 2 + random.upTo(2) }, (_, at) =>
          drawMember(random, limits, random.pick(policies), PERIODS[scale + random.upTo(1)], {
            name: `member ${at}`,
            by: random.pick([undefined, "user", "user", "route"]),
            ...(hasUnits ? at > 0 && { unit: `unit ${at}` } : { limit: random.pick([3, 7, 20]) }),
          }),
        );
        await compare(subject, random, members);
      }
    });
  }
}
