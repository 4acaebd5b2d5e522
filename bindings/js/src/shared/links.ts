import type { StoreCall } from "../../wasm/paceline.js";
import { host, hostedAt } from "../compose/hosted.js";
import type { LimiterHandle } from "../engine/handle.js";
import type { Runtime, Stores } from "../engine/runtime.js";
import type { Lease } from "../types/lease.js";
import { type CheckedCost, type CheckedKey, LIST, numbers } from "../wasm/frame.js";
import { StoreGrant } from "./grant.js";
import { withKeyTexts } from "./key-texts.js";
import { StoreLease } from "./lease.js";
import type { Heard, StoreLink } from "./link.js";
import type { PerLimit, StoreOperation } from "./store.js";

type Described = [tag: number, timeoutMs: number, operation: StoreOperation, texts: PerLimit<string>];

/** Takes the calls of one runtime's engine to the links that they are for. */
export class Links implements Stores {
  readonly #runtime: Runtime;
  /** The calls that the code in `during` has caused. */
  #caused: Promise<Heard>[] | undefined;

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

  /** Runs `act`, and resolves when the stores have answered the calls that it has left. */
  during(act: () => void): Promise<Heard[]> {
    const [outer, caused] = [this.#caused, [] as Promise<Heard>[]];
    this.#caused = caused;
    try {
      act();
      this.#runtime.poll();
    } finally {
      this.#caused = outer;
    }
    return Promise.all(caused);
  }

  sendAll(): void {
    const { engine } = this.#runtime;
    for (let call = engine.nextStoreCall(); call !== undefined; call = engine.nextStoreCall()) {
      const [link, operation, timeoutMs] = this.#describe(call);
      const heard = link?.tell(call, operation, timeoutMs);
      if (heard !== undefined) this.#caused?.push(heard);
    }
  }

  sendFor(index: number, generation: number): void {
    const { engine, clock } = this.#runtime;
    const call = engine.storeCallFor(index, generation, clock.now());
    if (call === undefined) return;
    const [link, operation, timeoutMs] = this.#describe(call);
    link?.send(call, operation, timeoutMs);
  }

  withOutcome(lease: Lease, handle: Pick<LimiterHandle, "links">, key: CheckedKey, cost: CheckedCost): Lease {
    const { engine } = this.#runtime;
    const end = LIST + engine.putStoreOutcome();
    if (end === LIST) return new StoreLease(lease);
    const grants: StoreGrant[] = [];
    for (let at = LIST + 2; at < end; at += 2) {
      const frame = numbers();
      const [link, local] = [hostedAt<StoreLink>(this.#runtime, frame[at] as number), frame[at + 1] as number];
      grants.push(
        new StoreGrant(this, link, local || engine.storeToken(grants.length), frame[LIST + 1] as number, key, cost),
      );
    }
    if (numbers()[LIST] === 0) return new StoreLease(lease, grants);
    return new StoreLease(lease, grants, (handle.links[0] as StoreLink).errorOf(JSON.parse(engine.storeError() ?? "")));
  }

  withoutOutcome(lease: Lease): Lease {
    return new StoreLease(lease);
  }

  /** A link may have been collected before the core let go of it. */
  #describe(call: StoreCall): [StoreLink | undefined, StoreOperation, number] {
    const [tag, timeoutMs, operation, texts] = JSON.parse(call.describe()) as Described;
    const link = hostedAt<StoreLink>(this.#runtime, tag) as StoreLink | undefined;
    const isSame = link !== undefined && link.tag === tag;
    return [isSame ? link : undefined, withKeyTexts(operation, texts), timeoutMs];
  }
}
