import type { StoreCall } from "../../wasm/paceline.js";
import { host, hostedAt } from "../compose/hosted.js";
import { CombinedLease } from "../engine/combined-lease.js";
import type { LimiterHandle } from "../engine/handle.js";
import type { Runtime, Stores } from "../engine/runtime.js";
import type { Lease } from "../types/lease.js";
import type { RequestOptions } from "../types/request.js";
import { type CheckedCost, type CheckedKey, LIST, numbers } from "../wasm/frame.js";
import { askStores } from "./asking.js";
import { StoreGrant } from "./grant.js";
import { StoreLease } from "./lease.js";
import type { CallResult, StoreLink } from "./link.js";

const MAX_TOKENS = 4096;

/** Takes the calls of one runtime's engine to the links that they are for. */
export class Links implements Stores {
  readonly #runtime: Runtime;
  readonly #tokens = new Map<number, string>();
  /** The calls that the code in `during` has caused. */
  #caused: Promise<CallResult>[] | undefined;

  static of(runtime: Runtime): Links {
    runtime.stores ??= new Links(runtime);
    return runtime.stores as Links;
  }

  private constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  add(link: StoreLink): void {
    host(this.#runtime, link, link);
  }

  /** Runs `act`, and resolves when the stores have answered the calls that it has left, in their order. */
  during(act: () => void): Promise<CallResult[]> {
    const [outer, caused] = [this.#caused, [] as Promise<CallResult>[]];
    // So that an earlier call is not taken for one of these.
    this.sendAll();
    this.#caused = caused;
    try {
      act();
      this.sendAll();
    } finally {
      this.#caused = outer;
    }
    this.#runtime.poll();
    return Promise.all(caused);
  }

  ask(handle: LimiterHandle, mode: number, options: RequestOptions): Lease | Promise<Lease> {
    return askStores(handle, mode, options);
  }

  sendAll(): void {
    const { engine } = this.#runtime;
    for (let call = engine.nextStoreCall(); call !== undefined; call = engine.nextStoreCall()) {
      const heard = this.#linkOf(call)?.tell(call);
      if (heard !== undefined) this.#caused?.push(heard);
    }
  }

  sendFor(index: number, generation: number, then?: () => void): void {
    const now = this.#runtime.clock.now();
    const call = this.#runtime.engine.storeCallFor(index, generation, now);
    if (call !== undefined) this.#linkOf(call)?.send(call, now, then);
  }

  withOutcome(lease: Lease, handle: Pick<LimiterHandle, "links">, key: CheckedKey, cost: CheckedCost): Lease {
    const { engine } = this.#runtime;
    const batch = engine.storeBatch();
    if (batch < 0) return new StoreLease(lease);
    const link = handle.links[0] as StoreLink;
    if (batch > 0) return new StoreLease(lease, [new StoreGrant(this, link, this.#tokenOf(batch), 0, key, cost)]);
    const end = LIST + engine.putStoreOutcome();
    const grants: StoreGrant[] = [];
    for (let at = LIST + 2; at < end; at += 2) {
      const frame = numbers();
      const [tag, local, serial] = [frame[at] as number, frame[at + 1] as number, frame[LIST + 1] as number];
      const granter = tag === link.tag ? link : hostedAt<StoreLink>(this.#runtime, tag);
      grants.push(new StoreGrant(this, granter, local || engine.storeToken(grants.length), serial, key, cost));
    }
    const isDegraded = numbers()[LIST] === 1;
    return new StoreLease(lease, grants, isDegraded ? link.errorOf(JSON.parse(engine.storeError() ?? "")) : undefined);
  }

  abandoned(reason: "aborted" | "closed"): Lease {
    return new StoreLease(new CombinedLease({ reason }));
  }

  /** Reading a token out of the wasm memory would take longer than the rest of a batch's grant. */
  #tokenOf(batch: number): string {
    const known = this.#tokens.get(batch);
    if (known !== undefined) return known;
    if (this.#tokens.size === MAX_TOKENS) this.#tokens.clear();
    const token: string = this.#runtime.engine.storeToken(0);
    this.#tokens.set(batch, token);
    return token;
  }

  /** A link may have been collected before the core let go of it. */
  #linkOf(call: StoreCall): StoreLink | undefined {
    const tag = call.tag();
    const link = hostedAt<StoreLink>(this.#runtime, tag) as StoreLink | undefined;
    return link?.tag === tag ? link : undefined;
  }
}
