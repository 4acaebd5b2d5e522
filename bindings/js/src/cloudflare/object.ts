import { mustBe } from "../errors/bad-input.js";
import { asStoreError } from "../shared/calling.js";
import { type CountReply, StoreError, type StoreReply } from "../shared/store.js";
import { count } from "./counting.js";
import { StoredLimits } from "./limits.js";
import { type Answer, MESSAGE_VERSION, type Message } from "./messages.js";
import type { ObjectStorage } from "./platform.js";
import { Rows } from "./rows.js";

/**
 * The Durable Object behind `durableObjectStore`. Export it from a Worker, and bind it with SQLite storage.
 * Limiters send their definitions with each call, so one class serves them all.
 */
export class LimiterObject {
  readonly #rows: Rows;
  readonly #limits: StoredLimits;

  constructor({ storage }: { readonly storage: ObjectStorage }) {
    this.#rows = new Rows(storage);
    this.#limits = new StoredLimits(this.#rows);
  }

  /** The runtime holds the response back until what was written is safely stored. */
  async fetch(request: Request): Promise<Response> {
    let answer: Answer<StoreReply | CountReply>;
    try {
      answer = { reply: await this.#run((await request.json()) as Message) };
    } catch (cause) {
      const { code, message } = asStoreError(cause);
      answer = { error: { code, message } };
    }
    return Response.json(answer);
  }

  alarm(): Promise<void> {
    return this.#rows.reclaim(Date.now());
  }

  async #run(message: Message): Promise<StoreReply | CountReply> {
    if (message?.version > MESSAGE_VERSION) {
      throw new StoreError("store-newer", "the Worker has a newer release of Paceline than the Durable Object");
    }
    if (message?.version !== MESSAGE_VERSION) {
      throw mustBe("invalid-request", "the request", "one that durableObjectStore sent", message);
    }
    const now = Date.now();
    if ("count" in message) return this.#rows.atomically(now, () => count(this.#rows, message.count, now));
    const { limits, operation } = message;
    if (operation.type === "reset" && operation.keys === undefined) return this.#rows.clear().then(() => ({}));
    return this.#rows.atomically(now, () => this.#limits.run(limits, operation, now));
  }
}
