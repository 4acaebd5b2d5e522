// A store gets digests. The texts behind them, which the built-in stores need in order to find what version 1 of
// their formats wrote, travel where JSON, logs and a store of one's own do not see them.

import type { PerLimit, StoreOperation } from "./store.js";

const TEXTS = Symbol.for("paceline key texts");

/** A list outlasts a wrapper that spreads the operation. */
const carrierOf = (operation: StoreOperation): object => ("keys" in operation && operation.keys) || operation;

export function withKeyTexts<Given extends StoreOperation>(operation: Given, texts: PerLimit<string>): Given {
  Object.defineProperty(carrierOf(operation), TEXTS, { value: texts });
  return operation;
}

/** One for each limit. */
export function keyTextsOf(operation: StoreOperation): PerLimit<string> | undefined {
  return (carrierOf(operation) as { [TEXTS]?: PerLimit<string> })[TEXTS];
}
