import { CoreLimiter } from "../engine/limiter.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { checkOptions, refuseUnknown } from "../input/options.js";
import type { SharedLimiter } from "../shared/types.js";
import { readClock } from "../time/clock.js";
import type { Limiter, LimiterRecord } from "../types/limiter.js";
import type { ChainOptions } from "../types/options.js";
import { builtInChain } from "./joins.js";
import { MixedChain } from "./mixed-chain.js";
import { checkRecord } from "./record.js";

/**
 * A limiter that grants only what every member grants. Built-in members are charged all together or
 * not at all, and so are built-in partitions. A caller's own limiters are asked first, in order, and
 * released if a later one refuses.
 */
export function chain(
  members: readonly (Limiter | LimiterRecord | SharedLimiter)[],
  options: ChainOptions = {},
): Limiter {
  if (!Array.isArray(members)) throw mustBe("invalid-option", "a chain's members", "an array of limiters", members);
  if (members.length === 0) throw badInput("invalid-option", "a chain needs at least one member");
  checkOptions(options);
  const flat = new Set<unknown>(
    members.flatMap((member) => (member instanceof MixedChain ? MixedChain.partsOf(member) : [member])),
  );
  const builtIn = [...flat].filter((member) => member instanceof CoreLimiter);
  const own = [...flat].filter((member) => !(member instanceof CoreLimiter)).map(checkRecord);
  if (builtIn.length === 0) {
    if (options.queue !== undefined) {
      throw badInput("invalid-option", 'a chain with no built-in member has no "queue": give one to its members');
    }
    refuseUnknown(options, ["name", "clock", "queue"]);
    return new MixedChain(own, undefined, options.name as string | undefined, readClock(options.clock));
  }
  const group = builtInChain(builtIn, options);
  const order = (options as ChainOptions).queue?.order;
  return own.length === 0 ? group : new MixedChain(own, group, group.name, group.clock, { order });
}
