// The counter on a store. Its answers have no `degraded`, so a failure that `onError` does not answer is thrown.

import { plainName } from "../compose/record.js";
import { coreOf } from "../compose/shared-core.js";
import { CoreLimiter } from "../engine/limiter.js";
import { mustBe } from "../errors/bad-input.js";
import { distributed } from "../shared/distributed.js";
import { Links } from "../shared/links.js";
import type { StoreError } from "../shared/store.js";
import type { SharedEvents, SharedLease, SharedLimiter, StoreOptions } from "../shared/types.js";
import { after } from "../time/clock.js";
import type { Limiter } from "../types/limiter.js";
import type { RequestOptions } from "../types/request.js";
import { type Tally, WindowCounter, type Windows } from "./window-counter.js";

const RETRY_MS = 250;
const PASSING_FAILURES: readonly string[] = ["store-timeout", "store-overloaded", "store-failed"];

export class StoreWindows implements Windows {
  readonly limiter: SharedLimiter;
  readonly #onError: string | undefined;

  constructor(windows: Limiter, { onError = "deny", ...options }: StoreOptions) {
    // Another process's `clear` must count at once.
    this.limiter = distributed(windows, { ...options, onError, rememberDenials: false });
    this.#onError = plainName(onError);
  }

  attempt(request: RequestOptions): Promise<Tally> {
    return this.#ask(() => this.limiter.attempt(request));
  }

  peek(request: RequestOptions): Promise<Tally> {
    return this.#ask(() => this.limiter.peek(request));
  }

  async reset(options: { key: string }): Promise<void> {
    // The limiter's own `reset` says only that the store failed, and not why.
    const core = coreOf(this.limiter) as CoreLimiter;
    for (;;) {
      const [heard] = await Links.of(CoreLimiter.handleOf(core).runtime).during(() => core.reset(options));
      if (heard?.error === undefined || this.#onError === "allow" || this.#onError === "local") return;
      await this.#waitOrThrow(heard.error);
    }
  }

  close(): void {
    this.limiter.close();
  }

  async #ask(send: () => Promise<SharedLease>): Promise<Tally> {
    for (;;) {
      const lease = await send();
      if (lease.error === undefined || this.#onError === "local") return lease;
      if (this.#onError === "allow") return { reason: lease.reason, used: 0, resetMs: 0 };
      await this.#waitOrThrow(lease.error);
    }
  }

  #waitOrThrow(error: StoreError): Promise<void> {
    if (this.#onError !== "wait" || !PASSING_FAILURES.includes(error.code)) throw error;
    return new Promise((resolve) => after(this.limiter.clock, RETRY_MS, resolve));
  }
}

/** Its calls are `async`, so that bad input rejects too. */
export class StoreCounter extends WindowCounter {
  readonly #limiter: SharedLimiter;

  constructor(windows: StoreWindows) {
    super(windows);
    this.#limiter = windows.limiter;
  }

  override async hit(...args: Parameters<WindowCounter["hit"]>): Promise<number> {
    return super.hit(...args);
  }

  override async attempt(...args: Parameters<WindowCounter["attempt"]>): Promise<unknown> {
    return super.attempt(...args);
  }

  override async attempts(...args: Parameters<WindowCounter["attempts"]>): Promise<number> {
    return super.attempts(...args);
  }

  override async remaining(...args: Parameters<WindowCounter["remaining"]>): Promise<number> {
    return super.remaining(...args);
  }

  override async tooManyAttempts(...args: Parameters<WindowCounter["tooManyAttempts"]>): Promise<boolean> {
    return super.tooManyAttempts(...args);
  }

  override async availableIn(...args: Parameters<WindowCounter["availableIn"]>): Promise<number> {
    return super.availableIn(...args);
  }

  override async clear(...args: Parameters<WindowCounter["clear"]>): Promise<void> {
    return super.clear(...args);
  }

  on(type: "store-error", listener: (event: SharedEvents["store-error"]) => void): () => void {
    if (type !== "store-error") throw mustBe("invalid-request", "the event", "store-error", type);
    return this.#limiter.on(type, listener);
  }
}
