import { CoreLimiter } from "../engine/limiter.js";
import { badInput } from "../errors/bad-input.js";
import { refuseKey } from "../input/control.js";
import { flatten } from "../input/options.js";
import type { CallResult, StoreLink } from "./link.js";
import { Links } from "./links.js";

type Given<Call extends "pause" | "resume" | "reset" | "adjust" | "sync" | "reconfigure"> = Parameters<
  CoreLimiter[Call]
>;

/** The control calls of a shared limiter, or of one of its members. Each waits for the store to confirm it. */
export class Control {
  readonly #core: CoreLimiter;
  readonly #link: StoreLink;

  constructor(core: CoreLimiter, link: StoreLink) {
    this.#core = core;
    this.#link = link;
  }

  readonly pause = (...given: Given<"pause">): Promise<boolean> => this.confirm(() => this.#core.pause(...given));
  readonly resume = (...given: Given<"resume">): Promise<boolean> => this.confirm(() => this.#core.resume(...given));
  readonly reset = (...given: Given<"reset">): Promise<boolean> => this.confirm(() => this.#core.reset(...given));
  readonly sync = (...given: Given<"sync">): Promise<boolean> => this.confirm(() => this.#core.sync(...given));

  readonly adjust = async (...given: Given<"adjust">): Promise<number | boolean> => {
    const heard = await this.#tell(() => this.#core.adjust(...given));
    return heard !== undefined && (heard.find((each) => each.given !== undefined)?.given ?? true);
  };

  readonly reconfigure = (...given: Given<"reconfigure">): void => {
    refuseKey(...given);
    const { runtime, id } = CoreLimiter.handleOf(this.#core);
    this.#link.check(runtime.engine.sharedDefinition(id, flatten(given[0])));
    this.#core.reconfigure(...given);
  };

  async confirm(act: () => void): Promise<boolean> {
    return (await this.#tell(act)) !== undefined;
  }

  /** What the store said, unless it failed. */
  async #tell(act: () => void): Promise<CallResult[] | undefined> {
    const heard = await Links.of(this.#link.handle.runtime).during(act);
    const errors = heard.flatMap(({ error }) => error ?? []);
    const mistake = errors.find(({ code }) => code === "unknown-member");
    if (mistake !== undefined) throw badInput("invalid-request", mistake.message);
    return errors.length === 0 ? heard : undefined;
  }
}
