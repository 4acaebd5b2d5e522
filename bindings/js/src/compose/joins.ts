import { CoreLimiter } from "../engine/limiter.js";
import { badInput } from "../errors/bad-input.js";
import { flatten } from "../input/options.js";
import type { ChainOptions } from "../types/options.js";

/** The first `partitions` members serve one partition, whose backlog must delay no other. */
export function builtInChain(
  members: readonly CoreLimiter[],
  { clock, ...options }: ChainOptions,
  partitions = 0,
): CoreLimiter {
  const issuers = members.map(CoreLimiter.handleOf);
  const { runtime } = CoreLimiter.handleOf(members[0] as CoreLimiter);
  if (issuers.some((handle) => handle.runtime !== runtime) || (clock !== undefined && clock !== runtime.clock)) {
    throw badInput("invalid-option", 'the members of a chain must share one clock: give each the same "clock"');
  }
  const ids = BigUint64Array.from(issuers, (handle) => handle.id);
  return new CoreLimiter(runtime, runtime.engine.chain(ids, partitions, flatten(options)), members);
}

/**
 * The core chain of a list of limiters, made on first use. Lists that start alike share a path through the tree,
 * which is weak so that a chain is collected with any of its limiters.
 */
export class Join {
  #chain: CoreLimiter | undefined;
  #longer: WeakMap<CoreLimiter, Join> | undefined;

  with(limiter: CoreLimiter): Join {
    this.#longer ??= new WeakMap();
    const join = this.#longer.get(limiter) ?? new Join();
    this.#longer.set(limiter, join);
    return join;
  }

  chain(build: () => CoreLimiter): CoreLimiter {
    this.#chain ??= build();
    return this.#chain;
  }

  /** Abandons its waiters. */
  close(): void {
    this.#chain?.close();
    this.#chain = undefined;
  }
}
