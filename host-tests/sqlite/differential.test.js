import { sqliteStore } from "paceline/sqlite";
import { testAgainstCore } from "../redis/support/differential.js";
import { newFile, START } from "./support/files.js";

for (const hasPlans of [false, true]) {
  testAgainstCore({
    hasPlans,
    seeds: 7,
    limits: [1, 3, 7, 20, 7000, 1e9],
    start: START,
    storeFor: (clock) => sqliteStore(newFile(), { clock }),
  });
}
