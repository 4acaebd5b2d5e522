// The lists that a named limiter has had, kept in its store so that any process can find a client's counts.

import { fixedWindow } from "../policies/factories.js";
import type { DistributedOptions, SharedLimiter } from "../shared/types.js";
import type { Clock } from "../types/clock.js";
import { wasm } from "../wasm/instance.js";
import { shareOnce, type Window } from "./named-list.js";

export class Directory {
  readonly #limiter: SharedLimiter;
  readonly #keptMs = wasm().NamedList.directoryMs();
  #known = { count: 0, records: [] as readonly string[] };

  constructor(limiter: string, clock: Clock | undefined, { store, name, timeout }: DistributedOptions) {
    const window = { clock, per: this.#keptMs, align: "first-hit" } as const;
    // The second member counts the records, so that the store is searched only when there are new ones.
    const members = [
      fixedWindow({ ...window, limit: 1, by: "list" }),
      fixedWindow({ ...window, limit: Number.MAX_SAFE_INTEGER }),
    ];
    const options = { store, timeout, onError: "deny", readableKeys: true, rememberDenials: false } as const;
    this.#limiter = shareOnce(members, limiter, { ...options, name: wasm().NamedList.directoryName(name, limiter) });
    // Requests report the same failures.
    this.#limiter.on("store-error", () => {});
  }

  /** Enters a list. Gives how long the store has known it, or `undefined` if it failed. */
  async enter(records: readonly string[]): Promise<number | undefined> {
    const leases = await Promise.all(records.map((key) => this.#limiter.attempt({ key })));
    if (leases.some(({ degraded }) => degraded)) return undefined;
    return this.#keptMs - Math.max(...leases.map(({ limits }) => limits[0]?.resetMs ?? this.#keptMs));
  }

  /** Applies to a new list's windows the pauses that the command has noted here. Gives whether there were any. */
  async applyPauses(windows: readonly Window[]): Promise<boolean> {
    const leftMs = async (key: string) => (await this.#limiter.peek({ key })).retryAfterMs;
    if (!(await leftMs("paused"))) return false;
    for (const note of await this.#limiter.keys()) {
      const [, kind, key] = /^paused (client|key) (.+)$/s.exec(note) ?? [];
      const ms = key && (await leftMs(note));
      const meant = windows.filter(({ isKeyed, place }) => place === 0 && isKeyed === (kind === "key"));
      if (ms) await Promise.all(meant.map(({ owner }) => owner.pause(ms, { key })));
    }
    return true;
  }

  async records(): Promise<readonly string[]> {
    const { error, limits } = await this.#limiter.peek({ key: "none", cost: 0 });
    if (error !== undefined) throw error;
    const count = limits[1]?.used ?? 0;
    if (count !== this.#known.count) this.#known = { count, records: await this.#limiter.keys() };
    return this.#known.records;
  }
}
