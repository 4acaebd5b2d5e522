import { GrantAct } from "../../wasm/paceline.js";
import type { Member } from "../engine/members.js";
import { inBackground } from "../time/system-clock.js";
import { type CheckedCost, type CheckedKey, writeCost, writeKey, writeRealCost, writeTags } from "../wasm/frame.js";
import type { CallResult, StoreLink } from "./link.js";

const NO_MEMBERS: readonly Member[] = [];

interface Caller {
  during(act: () => void): Promise<CallResult[]>;
}

/** One store's part of a lease. The lease sees to it that no act is repeated. */
export class StoreGrant {
  /** The members that its acts reach. A dry run may have left one out, and `update` may have added one since. */
  charged = NO_MEMBERS;
  readonly #caller: Caller;
  readonly #link: StoreLink;
  /** The store's name for it, or the serial of the local copy's. */
  #token: string | number;
  readonly #serial: number;
  readonly #key: CheckedKey;
  readonly #cost: CheckedCost;
  /** A store may name the grant anew when it is renewed, so acts wait for that. */
  #renewal: Promise<unknown> | undefined;
  #stopRenewing: (() => void) | undefined;

  constructor(
    caller: Caller,
    link: StoreLink,
    token: string | number,
    serial: number,
    key: CheckedKey,
    cost: CheckedCost,
  ) {
    this.#caller = caller;
    this.#link = link;
    this.#token = token;
    this.#serial = serial;
    this.#key = key;
    this.#cost = cost;
  }

  release(): Promise<unknown> | undefined {
    this.#stopRenewing?.();
    return this.#link.handle.holders.length === 0 ? undefined : this.#act(GrantAct.Release);
  }

  refund(): Promise<unknown> {
    this.#stopRenewing?.();
    return this.#act(GrantAct.Refund);
  }

  settle(real: CheckedCost, members: readonly Member[], limits: readonly number[]): Promise<unknown> {
    return this.#act(GrantAct.Settle, real, members, limits);
  }

  renew(): Promise<boolean> {
    const renewal = this.#act(GrantAct.Renew, this.#serial).then((heard) => {
      const grant = heard[0]?.grant;
      this.#token = grant ?? this.#token;
      if (this.#renewal === renewal) this.#renewal = undefined;
      return grant !== undefined;
    });
    this.#renewal = renewal;
    return renewal;
  }

  /** Renews its slots, unless they have an expiry of their own. A release or a refund stops that. */
  keepRenewing(): void {
    const { handle, member } = this.#link;
    const { engine, clock } = handle.runtime;
    const interval = handle.holders.length === 0 ? undefined : engine.renewalInterval(member);
    if (interval === undefined) return;
    this.#stopRenewing?.();
    this.#stopRenewing = inBackground(clock, interval, () => {
      this.keepRenewing();
      void this.renew();
    });
  }

  #act(
    act: GrantAct,
    detail: CheckedCost = 0,
    members = this.charged,
    limits?: readonly number[],
  ): Promise<CallResult[]> {
    const { engine, clock } = this.#link.handle.runtime;
    const send = (): Promise<CallResult[]> =>
      this.#caller.during(() => {
        const [token, local] = typeof this.#token === "string" ? [this.#token, 0] : [undefined, this.#token];
        const now = clock.now();
        const key = writeKey(this.#key);
        const [cost, real] = [writeCost(this.#cost), writeRealCost(detail)];
        engine.actOnStore(act, this.#link.member, token, local, cost, key, real, writeTags(members, limits), now);
      });
    return this.#renewal?.then(send) ?? send();
  }
}
