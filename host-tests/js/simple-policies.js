// Brings each simple policy of the core into the contract tests, whether or not it has a factory.

import * as paceline from "paceline";
import { SIMPLE_POLICIES } from "../../scripts/simple-policies.ts";

export { SIMPLE_POLICIES };

const withUnit = (time) => (typeof time === "number" ? `${time.toFixed(6)}ms` : time);

function factoryFor(policy) {
  return ({ clock, per, blockFor, ...options }) =>
    paceline.fromDefinition({ policy, per: withUnit(per), blockFor: withUnit(blockFor), ...options }, { clock });
}

/** The package, with a factory for every simple policy. */
export const library = {
  ...Object.fromEntries(SIMPLE_POLICIES.map(({ name, camelName }) => [camelName, factoryFor(name)])),
  ...paceline,
};

/** A scenario that holds for both a bucket and the sliding counter is taken to hold for every simple policy. */
export function forEveryPolicy(scenario) {
  const [bucket, counter] = ["tokenBucket", "slidingCounter"].map((name) =>
    scenario.each?.find(({ policy }) => policy === name),
  );
  if (!bucket || !counter) return scenario;
  const missing = SIMPLE_POLICIES.filter(({ camelName }) => !scenario.each.some(({ policy }) => policy === camelName));
  return {
    ...scenario,
    each: [...scenario.each, ...missing.map(({ camelName }) => ({ ...counter, policy: camelName }))],
  };
}
