// Runs the scenarios of plans, presets and servers' headers through `distributed`, which must answer as memory does.

import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as paceline from "paceline";
import { Run, runScenario } from "./scenarios.js";
import { forEveryPolicy, library } from "./simple-policies.js";

const FILES = ["plans", "overrides", "calendars", "lock-outs", "dry-runs", "events", "presets", "server-headers"];
const SHARED_POLICIES =
  "chain tokenBucket gcra leakyBucket dualBucket fixedWindow slidingLog slidingCounter segmentedWindow concurrency";
/** A shared limiter has no snapshot, and shares nothing with the limiters that it was chained from. */
const isLocal = (step) => ["snapshot", "restore", "member"].includes(step.do) || step.on !== undefined;

function canShare({ policy, members = [], options = {}, definition }) {
  if (definition?.policy === "preset") return true;
  if (options.keys !== undefined || options.replenish === "manual") return false;
  return SHARED_POLICIES.split(" ").includes(policy) && members.every((it) => typeof it === "string" || canShare(it));
}

/** The scenario without what a store cannot do, or nothing. */
function forStore(scenario) {
  if (!(scenario.limiters ?? []).every(canShare) || scenario.steps.some(isLocal)) return undefined;
  // A waiter asks its store again and again, which for a month of the clock would take minutes.
  if (scenario.steps.some((step) => step.do === "acquire") && scenario.steps.some(({ at }) => at > 3_600_000))
    return undefined;
  const each = scenario.each?.filter(canShare);
  // A shared limiter's statistics do not count keys.
  const steps = scenario.steps.map((step) => {
    if (step.do !== "statistics" || step.expect === undefined) return step;
    const { keys: _, evicted: __, ...expect } = step.expect;
    return { ...step, expect };
  });
  return each?.length === 0 ? undefined : { ...scenario, each, steps };
}

let names = 0;

/** `storeFor` gives a store that decides by the clock. */
export function testSharedScenarios(storeFor) {
  class SharedRun extends Run {
    #pending = new Set();
    #shared;

    limiterOf() {
      this.#shared ??= this.subject && this.#share();
      return this.#shared;
    }

    #share() {
      const real = storeFor(this.clock);
      const run = (definition, operation) => {
        const reply = real.run(definition, operation);
        const done = reply.catch(() => {}).then(() => this.#pending.delete(done));
        this.#pending.add(done);
        return reply;
      };
      const options = { name: `scenario-${names++}`, readableKeys: true, onError: "deny", timeout: "1d" };
      // A denial that is remembered for longer would give the figures of an earlier step.
      options.rememberDenials = 0.5;
      // In events, a shared limiter goes by its name in the store.
      this.asInMemory = (event) => event.replace(`by=${options.name} `, `by=${this.subject.name} `);
      const shared = paceline.distributed(this.subject, { store: { ...real, run }, ...options });
      this.built.push(shared);
      return shared;
    }

    /** Time moves only while no call is on its way. */
    async flush() {
      do {
        await Promise.all(this.#pending);
        await nextTurn();
      } while (this.#pending.size > 0);
    }
  }

  for (const file of FILES) {
    const scenarios = JSON.parse(readFileSync(new URL(`../scenarios/${file}.json`, import.meta.url), "utf8"));
    describe(`${file}.json`, () => {
      for (const scenario of scenarios.flatMap((it) => forStore(it) ?? [])) {
        test(scenario.name, () => runScenario(library, forEveryPolicy(scenario), {}, SharedRun));
      }
    });
  }
}
