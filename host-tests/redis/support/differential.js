// A store against the core: the same seeded history goes to both, and every answer must match.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as paceline from "paceline";
import { library, SIMPLE_POLICIES } from "../../js/simple-policies.js";
import { drawPlan, onCalendar, withRefusals } from "./plans.js";
import { randomSource } from "./rig.js";

const STEPS = 150;
const DAY = 86_400_000;

const PERIODS = [7, 333.333, 1000, 60_001, 3_600_000, 30 * DAY, 30 * DAY + 1];

const CALENDAR = "fixedWindow on a calendar";

function drawSimple({ camelName, options }) {
  return ({ pick, upTo }, { limit }) => [
    camelName,
    Object.fromEntries(Object.keys(options).map((name) => [name, pick([undefined, upTo(limit)])])),
  ];
}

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
  ...Object.fromEntries(SIMPLE_POLICIES.map((policy) => [policy.camelName, drawSimple(policy)])),
  segmentedWindow: ({ pick }) => ["segmentedWindow", { segments: pick([1, 3, 10, 997]) }],
  concurrency: (_, { per }) => ["concurrency", { per: undefined, expireAfter: per }],
};

function drawMember(random, limits, policy, per, extra) {
  const common = { limit: random.pick(limits), per, by: random.pick([undefined, "user"]), ...extra };
  const [factory, own] = POLICIES[policy](random, common);
  return { factory, options: { ...common, ...own }, per };
}

function figures({ status, reason, retryAfterMs, wouldDeny, limits }) {
  return { status, reason, retryAfterMs, wouldDeny, limits };
}

let runs = 0;

async function compare({ start, storeFor, hasPlans, canScan = true }, random, members) {
  const clock = new paceline.ManualClock(start + random.upTo(DAY));
  const build = () => {
    const parts = members.map(({ factory, options }) => library[factory]({ ...options, clock }));
    return parts.length === 1 ? parts[0] : paceline.chain(parts);
  };
  const core = build();
  const store = storeFor(clock, random.pick([1, 4]));
  const shared = paceline.distributed(build(), {
    store,
    name: `run ${runs++}`,
    onError: "deny",
    rememberDenials: false,
    readableKeys: hasPlans,
  });
  shared.on("store-error", ({ error }) => history.push(error.message));
  const history = [JSON.stringify(members)];
  const bys = [...new Set(members.flatMap(({ options }) => options.by ?? []))];
  const periods = new Set(members.map(({ options }) => options.per));
  const leases = [];
  const rates = new Map();
  const tiers = hasPlans ? [undefined, ...[1, 2, 3].map(() => drawPlan(random, members))] : [];
  let hint = 1;
  let tier;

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
  // Most requests keep the plan of the one before.
  const drawRequest = () => {
    if (hasPlans && random.next() < 0.3) tier = random.pick(tiers);
    return { cost: drawCost(), ...drawKey(), ...(tier && { plan: tier }) };
  };
  const drawMemberKey = ({ options } = random.pick(members)) => ({
    member: options.name,
    ...(options.by && { key: random.pick(["a", "b"]) }),
  });
  // A store has one pause for each member and key, where memory also has the chain's own. So a history pauses either
  // members, of which no request then passes one by, or the whole.
  const actsOnMembers = hasPlans && members.every(({ options }) => !options.unit) && random.next() < 0.5;
  const drawTarget = (...others) => (actsOnMembers ? drawMemberKey() : random.pick(others));
  const drawHeaders = () => ({
    "ratelimit-limit": 1 + random.upTo(4),
    "ratelimit-remaining": random.pick([0, amount()]),
    "ratelimit-reset": random.upTo(3),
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
    history[history.length - 1] += ` -> ${pair[0].reason ?? "granted"}, used ${pair[0].limits.map(({ used }) => used)}`;
    if (call === "attempt" && pair[0].granted) leases.push({ pair, step: history.length });
  };
  // In memory any call starts them, and a store does not hear of one that changes nothing.
  const startLowBuckets = () => ask("attempt", { cost: 0, ...drawKey() });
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
    const given = core.member(options.name).adjust(...args);
    assert.equal(await shared.member(options.name).adjust(...args), given);
  };
  const reconfigure = async () => {
    const { options, hasCalendar } = random.pick(members);
    if (options.initial !== undefined) return;
    // To a store, a rate that comes back after a raise is a second definition, and it then holds.
    const { limit = options.limit, wasRaised } = rates.get(options) ?? {};
    const changes = { limit: Math.max(limit + random.pick(wasRaised ? [1, 5] : [-1, -2, 1, 5]), 1) };
    rates.set(options, { limit: changes.limit, wasRaised: changes.limit > limit });
    if (hasPlans && random.next() < 0.4) changes.enforce = random.next() < 0.5;
    // In a store, a period that comes back finds the usage that it left, and a twin's may be found too.
    const per = random.pick(PERIODS);
    if (options.per && !hasCalendar && !periods.has(per)) changes.per = per;
    periods.add(changes.per);
    const askAll = async () => {
      for (const key of ["a", "b"]) await ask("attempt", { cost: 0, ...(bys.length > 0 && { key }) });
    };
    // The core opens the window after a moved one as it reconfigures, and a store under the key's next plan.
    if (hasCalendar) await askAll();
    history.push(`reconfigure ${options.name} ${JSON.stringify(changes)}`);
    for (const limiter of [core, shared]) limiter.member(options.name).reconfigure(changes);
    // The store converts a key when it is next asked about it; the core converts all at once.
    await askAll();
  };
  const sync = async () => {
    // A process reads the headers by the numbers that it last heard of for the key, which the store may not go by.
    for (const key of hasPlans ? ["a", "b"] : []) await ask("attempt", { cost: 0, ...(bys.length > 0 && { key }) });
    const [headers, target] = [drawHeaders(), drawTarget({}, drawKey())];
    // A store keeps a ban on the members that a sync is for, and memory on the chain. For one member that is the same.
    const canBan = members.length === 1 && !hasPlans && bys.length > 0 === "key" in target;
    const [usual, short] = ["5m", canBan || headers["ratelimit-reset"] <= 1 ? "1s" : "3s"];
    await both("sync", headers, { ...target, maxPause: random.pick([usual, short]) });
  };
  const override = async () => {
    const expireAfter = random.pick([undefined, Math.ceil(random.pick(members).per * random.pick([0.1, 0.6, 3]))]);
    // An override is for members with a key, or for those with none.
    const { by } = random.pick(members).options;
    const plan = drawPlan(
      random,
      members.filter(({ options }) => !options.by === !by),
    );
    await both("override", plan, { ...(by && drawKey()), expireAfter });
  };
  const listOverrides = async () => {
    const sorted = (list) => list.map((each) => JSON.stringify(each)).sort();
    const [expected, actual] = await both("overrides");
    assert.deepEqual(sorted(actual), sorted(expected));
  };
  // The store orders grants by its clock, which never stands still outside a test.
  const reset = async (options) => {
    clock.advance(1);
    await both("reset", options);
    await startLowBuckets();
  };
  const planSteps = [
    override,
    () =>
      random.pick([
        () => both("clearOverride", drawKey()),
        () => both("clearOverride", members.every(({ options }) => options.by) ? drawKey() : {}),
        () => both("resume", drawTarget(drawKey())),
        adjust,
        () => canScan && listOverrides(),
        () => canScan && actsOnMembers && reset({ member: random.pick(members).options.name }),
      ])(),
  ];
  const steps = [
    ...(hasPlans ? planSteps : []),
    ...Array(10).fill(() => ask("attempt", drawRequest())),
    ...Array(5).fill(advance),
    ...Array(2).fill(() => ask("peek", drawRequest())),
    ...Array(2).fill(() => act("settle", drawCost())),
    ...Array(2).fill(() => act("release")),
    () => act("refund"),
    async () => {
      const [expected, actual] = await both("statistics", {
        ...drawKey(),
        ...(hasPlans && { plan: random.pick(tiers) }),
      });
      assert.equal(actual.available, expected.available);
    },
    () =>
      random.pick([
        adjust,
        adjust,
        reconfigure,
        sync,
        () => both("pause", random.upTo(Math.ceil(members[0].per)), drawTarget({}, drawKey())),
        () => both("resume", drawTarget({}, drawKey())),
        () => reset(drawTarget(drawKey())),
      ])(),
  ];

  try {
    await startLowBuckets();
    for (let step = 0; step < STEPS; step++) await random.pick(steps)();
  } catch (error) {
    assert.fail(`${history.map((line, at) => `${at + 1}: ${line}`).join("\n")}\n${error.stack}`);
  }
}

/**
 * Declares the tests. `storeFor(clock, shards)` makes the store, and `limits` are those to draw from. Without `canScan`,
 * no call has to search the store.
 */
export function testAgainstCore({ seeds, limits, ...subject }) {
  const count = Number(process.env.PACELINE_SEEDS ?? seeds);
  const under = subject.hasPlans ? " under plans and overrides" : "";
  const policies = Object.keys(POLICIES).concat(subject.hasPlans ? CALENDAR : []);

  function draw(random, policy, per, extra) {
    const member = drawMember(random, limits, policy === CALENDAR ? "fixedWindow" : policy, per, extra);
    if (!subject.hasPlans) return member;
    return withRefusals(random, policy === CALENDAR ? onCalendar(random, member) : member);
  }

  for (const [index, policy] of policies.entries()) {
    test(`${policy} decides as the core does${under}`, async () => {
      for (let seed = 0; seed < (policy === CALENDAR ? 3 * count : count); seed++) {
        const random = randomSource(100_000 * index + seed);
        const per = PERIODS.at(-1 - (seed % PERIODS.length));
        await compare(subject, random, [draw(random, policy, per, { name: "only" })]);
      }
    });
  }

  for (const [what, drawn, rounds] of [
    ["chains", policies, 4 * count],
    ["chains of fixed windows", policies.filter((policy) => policy.startsWith("fixedWindow")), 2 * count],
    ["chains of buckets", ["tokenBucket", "leakyBucket"], count],
  ]) {
    test(`${what} decide as the core does${under}`, async () => {
      for (let seed = 0; seed < rounds; seed++) {
        const random = randomSource(5_000_000 + seed);
        const hasUnits = random.next() < 0.5;
        const scale = random.upTo(PERIODS.length - 2);
        const members = Array.from({ length: 2 + random.upTo(2) }, (_, at) =>
          draw(random, random.pick(drawn), PERIODS[scale + random.upTo(1)], {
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

/** The same with plans, overrides, calendars, lock-outs, dry runs and calls on one member. */
export function testPlansAgainstCore(subject) {
  testAgainstCore({ ...subject, hasPlans: true });
}
