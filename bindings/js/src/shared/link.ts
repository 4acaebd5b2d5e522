import type { LatestDefinition, StoreCall } from "../../wasm/paceline.js";
import type { LimiterHandle } from "../engine/handle.js";
import type { ListedOverride } from "../engine/overrides.js";
import type { Standing } from "../engine/standings.js";
import { keepAlive } from "../time/keep-alive.js";
import { tagOfId } from "../wasm/frame.js";
import { wasm } from "../wasm/instance.js";
import { asStoreError } from "./calling.js";
import { directSenders } from "./direct.js";
import { withKeyTexts } from "./key-texts.js";
import { type PerLimit, type SharedDefinition, type Store, StoreError, type StoreOperation } from "./store.js";
import { Timeouts } from "./timeouts.js";

/** What a call's result means, as the core has worked out. */
export interface CallResult {
  readonly error?: StoreError | undefined;
  readonly grant?: string | undefined;
  readonly available: number;
  readonly keys: readonly string[];
  /** The permits that `adjust` gave, if the store has said. */
  readonly given?: number | undefined;
  readonly overrides: readonly ListedOverride[];
  readonly standings: readonly Standing[];
}

type ErrorFields = Pick<StoreError, "code" | "message">;
type HeardJson = [ErrorFields?, string?, number?, string[]?, number?, ListedOverride[]?, Standing[]?];

/** Carries one shared limiter's calls between the core and its store. */
export class StoreLink {
  /** Keeps the core's side for as long as a lease may act, even after the limiter is closed. */
  readonly handle: LimiterHandle;
  readonly store: Store;
  readonly name: string;
  readonly member: bigint;
  readonly tag: number;
  #definition: SharedDefinition | undefined;
  #definitionText = "";
  #latest: LatestDefinition | undefined;
  readonly #report: (error: StoreError) => void;
  /** So that a lease and an event have the very error that the store gave. */
  #lastError: StoreError | undefined;
  #timeouts: Timeouts | undefined;
  #unheard = 0;
  #onAllHeard: (() => void)[] = [];

  constructor(handle: LimiterHandle, store: Store, name: string, report: (error: StoreError) => void) {
    this.handle = handle;
    this.member = handle.runtime.engine.storeMember(handle.id);
    this.tag = tagOfId(this.member);
    this.store = store;
    this.name = name;
    this.#report = report;
  }

  /** Has the store check a definition that is about to apply. */
  check(text: string): void {
    const definition = text === this.#definitionText ? this.#definitionOf(text) : Object.freeze(JSON.parse(text));
    this.store.check?.(definition);
    [this.#definition, this.#definitionText] = [definition, text];
    // The change may yet fail, so the next call says which it has.
    this.#latest?.free();
    this.#latest = undefined;
  }

  /** The same object for as long as the text is the same, since a store may keep things by it. */
  #definitionOf(text: string | undefined): SharedDefinition {
    if (text !== undefined && text !== this.#definitionText) {
      this.#definition = Object.freeze(JSON.parse(text));
      this.#definitionText = text;
    }
    return this.#definition as SharedDefinition;
  }

  /** `onHeard` is called once, at the reply or the timeout. */
  send(call: StoreCall, now: number, onHeard?: (heard: CallResult) => void): void {
    const { runtime } = this.handle;
    const { engine, clock } = runtime;
    let isLate = false;
    const take = (text: string | undefined, now: number): void => {
      const isFirst = !isLate;
      isLate = true;
      if (isFirst) cancel();
      const heard = isFirst && (text !== undefined || onHeard !== undefined) ? this.#read(text) : undefined;
      if (heard?.error !== undefined && heard.error.code !== "unknown-member") this.#report(heard.error);
      runtime.poll(now);
      if (heard !== undefined) onHeard?.(heard);
      // After the poll, which sends back a grant that nobody wants any more.
      if (isFirst && --this.#unheard === 0) while (this.#onAllHeard.length > 0) this.#onAllHeard.shift()?.();
    };
    this.#unheard++;
    this.#timeouts ??= new Timeouts(clock, call.timeout());
    const cancel = this.#timeouts.add(now, (now) => take(engine.storeTimeout(call, now), now));
    // Only a promise can keep a request alive.
    const direct = runtime.watch === undefined ? directSenders.get(this.store.run) : undefined;
    if (direct === undefined) this.#run(call, take);
    else {
      direct(call, (driver) => {
        const now = clock.now();
        take(engine.storeReplyFrom(call, driver, now), now);
      });
    }
  }

  #run(call: StoreCall, take: (heard: string | undefined, now: number) => void): void {
    const { engine, clock } = this.handle.runtime;
    const [operation, texts] = JSON.parse(call.describe()) as [StoreOperation, PerLimit<string>];
    this.#latest ??= new (wasm().LatestDefinition)();
    const definition = this.#definitionOf(this.#latest.changedBy(call));
    const answer = (code: string | undefined, text: string): void => {
      const now = clock.now();
      take(engine.storeReply(call, code, text, now), now);
    };
    const fail = (cause: unknown): void => {
      this.#lastError = asStoreError(cause);
      answer(this.#lastError.code, this.#lastError.message);
    };
    let reply: Promise<unknown>;
    try {
      reply = Promise.resolve(this.store.run(definition, withKeyTexts(operation, texts)));
    } catch (cause) {
      reply = Promise.reject(cause);
    }
    keepAlive(reply.then((given) => answer(undefined, asJson(given)), fail));
  }

  /** Sends a call that no request waits for. It never rejects. */
  tell(call: StoreCall): Promise<CallResult> {
    return new Promise((resolve) => this.send(call, this.handle.runtime.clock.now(), resolve));
  }

  /** Resolves when no call is on its way. Returns nothing if that is so already. */
  allHeard(): Promise<void> | undefined {
    return this.#unheard === 0 ? undefined : new Promise((resolve) => this.#onAllHeard.push(resolve));
  }

  errorOf({ code, message }: ErrorFields): StoreError {
    if (this.#lastError?.message !== message) this.#lastError = new StoreError(code, message);
    return this.#lastError;
  }

  #read(text = "[]"): CallResult {
    const [error, grant, available = 0, keys = [], given, overrides = [], standings = []] = JSON.parse(
      text,
    ) as HeardJson;
    return {
      error: error ? this.errorOf(error) : undefined,
      grant: grant ?? undefined,
      available,
      keys,
      given: given ?? undefined,
      overrides,
      standings,
    };
  }
}

/** The core names what is wrong with a reply that is no JSON. */
function asJson(reply: unknown): string {
  try {
    return JSON.stringify(reply ?? {}) ?? "";
  } catch {
    return "";
  }
}
