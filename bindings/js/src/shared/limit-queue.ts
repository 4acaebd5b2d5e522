import { after } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import { Heap } from "./heap.js";
import type { SchemaMember } from "./schema.js";

/** A store cannot call back, so another process's release, resume or refund is seen only by asking. */
const SLOT_POLL_MS = { least: 10, most: 500 };
const PAUSE_POLL_MS = 1000;
const RATE_POLL_MS = 5000;
/** A process that loses a race for a permit sits out this many turns, and up to as many again. */
const TURNS_TO_SKIP = 8;

export interface Ranked {
  readonly priority: number;
  readonly turn: number;
  readonly serial: number;
}

export function ranksBefore(a: Ranked, b: Ranked): boolean {
  if (a.priority !== b.priority) return a.priority > b.priority;
  return a.turn === b.turn ? a.serial < b.serial : a.turn < b.turn;
}

/** What the store last said of a limit that cannot admit. */
interface Hold {
  /** Smaller costs may yet pass. It is 0 for a pause, which holds everyone. */
  readonly cost: number;
  readonly until: number;
  /** Whether a release could end it sooner. */
  readonly mayEndEarly: boolean;
  readonly cancel: () => void;
}

/**
 * Stands in front of one key of one limit, or in front of the whole name, and lets only those
 * waiters through to the store that have a chance there.
 */
export class LimitQueue<StoreWaiter extends Ranked> {
  readonly id: string;
  /** Which member it guards; -1 for the whole name. */
  readonly at: number;
  readonly line = new Heap<StoreWaiter>(ranksBefore);
  hold: Hold | undefined;
  /** The waiters that need it, wherever they are. */
  users = 0;
  /** Of those that it has let through, how many are with the store. */
  asking = 0;
  readonly #clock: Clock;
  readonly #onOpen: (queue: LimitQueue<StoreWaiter>) => void;
  #through = 0;
  #throughCost = 0;
  #lastThrough: StoreWaiter | undefined;
  #remaining: number;
  /** How many may be through at once. It grows with each grant, so a wrong guess wastes few calls. */
  #window: number;
  #slotPollMs = SLOT_POLL_MS.least;
  /** The cost that the store said it could admit by now, if it has not been asked since. */
  #dueCost = 0;

  constructor(id: string, at: number, clock: Clock, onOpen: (queue: LimitQueue<StoreWaiter>) => void) {
    this.id = id;
    this.at = at;
    this.#clock = clock;
    this.#onOpen = onOpen;
    this.#remaining = at < 0 ? Infinity : 0;
    this.#window = at < 0 ? Infinity : 1;
  }

  /** A cost of 0 here is that of a request which passes the limit by. */
  stops(waiter: StoreWaiter, cost: number): boolean {
    if (this.hold !== undefined && cost >= this.hold.cost) return true;
    if (cost === 0) return false;
    const { first } = this.line;
    if (first !== undefined && ranksBefore(first, waiter)) return true;
    if (this.#through === 0) return false;
    if (this.#through < this.#window && this.#throughCost + cost <= this.#remaining) return false;
    // Those that are through but stopped further on must not keep out a waiter that outranks them.
    return this.asking > 0 || !ranksBefore(waiter, this.#lastThrough as StoreWaiter);
  }

  enter(waiter: StoreWaiter, cost: number): void {
    if (cost === 0) return;
    this.#through++;
    this.#throughCost += cost;
    this.#lastThrough = waiter;
  }

  leave(cost: number): void {
    if (cost === 0) return;
    this.#throughCost = --this.#through === 0 ? 0 : this.#throughCost - cost;
  }

  /** Notes that the store found no obstacle here. */
  passed(remaining: number): void {
    this.#remaining = remaining;
    this.#window = this.at < 0 ? Infinity : this.#window + 1;
    this.#dueCost = 0;
  }

  paused(ms: number): void {
    this.#close(0, ms, Math.min(ms, PAUSE_POLL_MS), false);
  }

  /** Closes it until a store that has failed is worth another try. */
  failed(ms: number): void {
    this.#close(0, ms, ms, true);
  }

  /** Notes that the limit cannot admit `cost` for `ms`. */
  spent({ holds, periodMs = 0, limit }: SchemaMember, cost: number, ms: number): void {
    this.#remaining = 0;
    if (holds) {
      this.#close(cost, ms, Math.min(ms, Math.max(this.#slotPollMs, periodMs), RATE_POLL_MS), true);
      this.#slotPollMs = Math.min(2 * this.#slotPollMs, SLOT_POLL_MS.most);
      return;
    }
    // Refused although it came when told to: another process took the permit, and will be back for the
    // next. Only a long line sits out, as the turns that it skips are few beside those that it needs.
    const turns = cost <= this.#dueCost ? Math.floor(Math.min(TURNS_TO_SKIP * (1 + Math.random()), this.users / 4)) : 0;
    this.#close(cost, ms, Math.min(ms + (turns * cost * periodMs) / limit, RATE_POLL_MS), false);
  }

  /** Forgets the hold, after this process has done something that may have ended it. */
  open(): void {
    this.#dueCost = 0;
    this.hold?.cancel();
    this.hold = undefined;
  }

  #close(cost: number, ms: number, sleepMs: number, mayEndEarly: boolean): void {
    this.hold?.cancel();
    this.#window = 1;
    this.#dueCost = 0;
    const cancel = after(this.#clock, sleepMs, () => {
      this.hold = undefined;
      this.#dueCost = sleepMs === ms ? cost : 0;
      this.#onOpen(this);
    });
    this.hold = { cost, until: this.#clock.now() + ms, mayEndEarly, cancel };
  }
}
