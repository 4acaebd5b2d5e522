import { after } from "node:test";
import { testAgainstCore } from "../redis/support/differential.js";
import { START, startObjects } from "./support/objects.js";

const objects = await startObjects();
after(() => objects.worker.stop());

for (const hasPlans of [false, true]) {
  testAgainstCore({
    hasPlans,
    seeds: 1,
    // An object refuses a log that could need over 60,000 entries.
    limits: [1, 3, 7, 20, 7000, 59_000],
    start: START,
    storeFor: (clock, shards) => objects.store(clock, { shards }),
  });
}
