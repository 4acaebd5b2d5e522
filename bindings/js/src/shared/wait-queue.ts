import { after } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { Reason } from "../types/lease.js";
import type { Decider, Decision, Request } from "./decider.js";
import { Heap } from "./heap.js";
import type { Outcome } from "./lease.js";
import { LimitQueue, type Ranked, ranksBefore } from "./limit-queue.js";
import type { Portions, SchemaMember } from "./schema.js";
import type { StoreKeys } from "./store.js";
import { RETRY_MS } from "./store-client.js";
import { summaryWithoutReply } from "./summary.js";

export type Resolve = (outcome: Outcome, waitedMs: number) => void;
/** Has the store decide a waiter's request. */
export type Ask = (take: (decision: Decision) => void) => void;

interface StoreWaiter extends Ranked {
  readonly request: Request;
  /** Keyed queues come first, so that one key's backlog takes up nothing that all keys share. */
  readonly queues: readonly LimitQueue<StoreWaiter>[];
  /** Its largest cost, which is what a cap on queued permits counts. */
  readonly permits: number;
  readonly since: number;
  readonly resolve: Resolve;
  readonly ask: Ask;
  /** How many of its queues have let it through. */
  passed: number;
  state: "in line" | "asking" | "done";
  refusal: Decision | undefined;
  cancelTimer: (() => void) | undefined;
}

const DROP_ORDERS: Record<string, (a: StoreWaiter, b: StoreWaiter) => boolean> = {
  reject: (a, b) => a.serial > b.serial,
  "drop-oldest": (a, b) => a.serial < b.serial,
  "drop-lowest-priority": (a, b) => ranksBefore(b, a),
};

/** One process's waiters. They ask the store in order, and only when it is likely to grant. */
export class WaitQueue {
  /** The permits that waiters want. */
  queued = 0;
  readonly #decider: Decider;
  readonly #clock: Clock;
  readonly #onResize: () => void;
  readonly #waiters = new Set<StoreWaiter>();
  readonly #queues = new Map<string, LimitQueue<StoreWaiter>>();
  /** The queues whose lines may be able to move. */
  readonly #dirty = new Set<LimitQueue<StoreWaiter>>();
  /** The waiters that are in line, in the order in which a full queue drops them. */
  readonly #droppable: Heap<StoreWaiter>;
  /** The waiters that share a signal share one listener, so that none asks while they abort. */
  readonly #abortGroups = new Map<AbortSignal, { readonly waiters: Set<StoreWaiter>; readonly abort: () => void }>();
  /** In a fair queue, each key's last turn. */
  readonly #turns = new Map<string, number>();
  #turnServed = 0;
  #serial = 0;
  #inLine = 0;
  #permitsInLine = 0;

  constructor(decider: Decider, clock: Clock, onResize: () => void) {
    this.#decider = decider;
    this.#clock = clock;
    this.#onResize = onResize;
    this.#droppable = new Heap((a, b) => DROP_ORDERS[decider.schema.queue.overflow]?.(a, b) === true);
  }

  get size(): number {
    return this.#waiters.size;
  }

  join(request: Request, resolve: Resolve): void {
    this.register(request, resolve, (take) => void this.#decider.decide(request, true).then(take));
  }

  /** Drops the waiters that are gone, on a host where one can go without a word. */
  sweep(): void {}

  /** Returns a function with which the waiter leaves. */
  protected register(request: Request, resolve: Resolve, ask: Ask): () => void {
    const waiter: StoreWaiter = {
      ...this.#rank(request),
      request,
      queues: this.#queueIds(request.keys).map(([id, at]) => this.#useQueue(id, at)),
      permits: Math.max(...request.costs.map((cost) => cost ?? 0)),
      since: this.#clock.now(),
      resolve,
      ask,
      passed: 0,
      state: "asking",
      refusal: undefined,
      cancelTimer: undefined,
    };
    this.#serial++;
    this.#waiters.add(waiter);
    this.queued += waiter.permits;
    if (this.#decider.schema.queue.isFair) this.#turns.set(request.fairKey, waiter.turn);
    if (request.signal !== undefined) this.#abortGroup(request.signal).add(waiter);
    if (request.timeoutMs !== Infinity) {
      waiter.cancelTimer = after(this.#clock, request.timeoutMs, () => {
        // One that is with the store gets its answer first.
        if (waiter.state === "in line") this.#refuse(waiter, "timeout");
        this.#moveLines();
      });
    }
    this.#queueUp(waiter);
    this.#moveLines();
    this.#onResize();
    return () => {
      this.#refuse(waiter, "aborted");
      this.#moveLines();
    };
  }

  /** How long waiters that rank before this request claim a limit that it needs, if any does. */
  claimedFor(request: Request): number | undefined {
    const rank = this.#rank(request);
    let until: number | undefined;
    for (const [id, at] of this.#queueIds(request.keys)) {
      const { hold, line } = this.#queues.get(id) ?? {};
      if (at < 0 || request.costs[at] === null || hold === undefined) continue;
      if (line?.first && ranksBefore(line.first, rank)) until = Math.max(until ?? 0, hold.mayEndEarly ? 0 : hold.until);
    }
    return until === undefined ? undefined : Math.max(Math.ceil(until - this.#clock.now()), 1);
  }

  /** Has the waiters on these keys, or all of them, ask again. */
  wake(keys?: StoreKeys): void {
    const queues = keys === undefined ? this.#queues.values() : keys.map((key, at) => this.#queues.get(`${at}:${key}`));
    for (const [at, queue] of [...queues].entries()) {
      if (queue === undefined || keys?.[at] === null) continue;
      queue.open();
      this.#dirty.add(queue);
    }
    this.#moveLines();
  }

  close(): void {
    for (const waiter of this.#waiters) this.#refuse(waiter, "closed");
  }

  #rank({ priority, fairKey }: Request): Ranked {
    const { isFair, isNewestFirst } = this.#decider.schema.queue;
    const serial = this.#serial;
    const turn = isFair ? Math.max(this.#turns.get(fairKey) ?? 0, this.#turnServed) + 1 : isNewestFirst ? -serial : 0;
    return { priority, turn, serial };
  }

  #queueIds(keys: StoreKeys): [id: string, at: number][] {
    const ids = keys.map((key, at): [string, number] => [`${at}:${key}`, at]);
    const isKeyed = ([, at]: [string, number]): boolean => this.#decider.schema.members[at]?.by !== undefined;
    return [...ids.filter(isKeyed), ...ids.filter((id) => !isKeyed(id)), ["", -1]];
  }

  #useQueue(id: string, at: number): LimitQueue<StoreWaiter> {
    const queue =
      this.#queues.get(id) ??
      new LimitQueue<StoreWaiter>(id, at, this.#clock, (opened) => {
        this.#dirty.add(opened);
        this.#moveLines();
      });
    this.#queues.set(id, queue);
    queue.users++;
    return queue;
  }

  /** Puts a waiter in line from the first of its queues, unless that is pointless or there is no room. */
  #queueUp(waiter: StoreWaiter): void {
    this.#setInLine(waiter, true);
    const { since, request, queues } = waiter;
    if (since + request.timeoutMs <= this.#clock.now() || queues.some((queue) => willTimeOut(waiter, queue))) {
      this.#refuse(waiter, "timeout");
      return;
    }
    this.#advance(waiter);
    // Until the store has refused someone, those in line may all be about to pass.
    if (queues.some((queue) => queue.hold && costAt(request, queue) >= queue.hold.cost)) this.#trim(waiter);
  }

  #advance(waiter: StoreWaiter): void {
    for (let queue = waiter.queues[waiter.passed]; queue !== undefined; queue = waiter.queues[++waiter.passed]) {
      const cost = costAt(waiter.request, queue);
      if (queue.stops(waiter, cost)) {
        queue.line.add(waiter);
        return;
      }
      queue.enter(waiter, cost);
    }
    this.#setInLine(waiter, false);
    for (const queue of waiter.queues) queue.asking++;
    const waitedMs = this.#clock.now() - waiter.since;
    waiter.ask((decision) => {
      for (const queue of waiter.queues) queue.asking--;
      this.#answered(waiter, decision, waitedMs);
      this.#moveLines();
    });
  }

  #moveLines(): void {
    for (const queue of this.#dirty) {
      this.#dirty.delete(queue);
      for (
        let first = queue.line.first;
        first && !queue.stops(first, costAt(first.request, queue));
        first = queue.line.first
      ) {
        queue.line.delete(first);
        this.#advance(first);
      }
    }
  }

  #answered(waiter: StoreWaiter, decision: Decision, waitedMs: number): void {
    if (waiter.state === "done") {
      void decision.grant?.refund();
      return;
    }
    const { reason } = decision.summary;
    const waits =
      reason === "limited" || reason === "paused" || (reason === "store-error" && this.#decider.waitsForStore);
    // It was with the store beside a waiter that ranks before it, and permits came between their answers.
    const hasOvertaken =
      decision.grant !== undefined &&
      waiter.queues.some((queue) => {
        const { first } = queue.line;
        return first?.refusal && ranksBefore(first, waiter) && costAt(waiter.request, queue) > 0;
      });
    if (hasOvertaken) void decision.grant.refund();
    else if (waits || reason === undefined) this.#learn(waiter, decision);
    if (waits || hasOvertaken) {
      if (waits) waiter.refusal = decision;
      this.#stepBack(waiter);
      this.#queueUp(waiter);
      // Those behind it would hear the same, one poll after another.
      for (const queue of waiter.queues) {
        while (queue.line.first && willTimeOut(queue.line.first, queue)) this.#refuse(queue.line.first, "timeout");
      }
      return;
    }
    if (reason === undefined) this.#turnServed = Math.max(this.#turnServed, waiter.turn);
    this.#finish(waiter, decision, waitedMs);
    if (waiter.queues.some((queue) => queue.hold !== undefined)) this.#trim(undefined);
  }

  /** Tells each of a waiter's queues what the store said of its limit. */
  #learn({ queues, request }: StoreWaiter, { reply, error, grant, summary }: Decision): void {
    if (summary.reason === "store-error") {
      // One key's bad state must not hold up the others.
      queues.at(error?.code === "store-damaged" || error?.code === "store-newer" ? 0 : -1)?.failed(RETRY_MS);
      return;
    }
    for (const queue of queues) {
      const { remaining = Infinity, waitMs = 0, reason } = reply?.readings?.[queue.at] ?? {};
      const pausedMs = queue.at < 0 ? (reply?.pausedMs ?? 0) : reason === "paused" ? waitMs : 0;
      // A hold that dates from before this charge would end too soon, and look like a lost race.
      if (grant !== undefined) queue.open();
      if (grant !== undefined || waitMs + pausedMs === 0) queue.passed(remaining);
      if (pausedMs > 0) queue.paused(pausedMs);
      else if (waitMs > 0)
        queue.spent(this.#decider.schema.members[queue.at] as SchemaMember, costAt(request, queue), waitMs);
    }
  }

  #trim(newcomer: StoreWaiter | undefined): void {
    const { limit, permits, overflow } = this.#decider.schema.queue;
    if (newcomer?.state === "in line" && newcomer.permits > permits) this.#refuse(newcomer, "queue-full");
    while (this.#inLine > limit || this.#permitsInLine > permits) {
      const dropped = this.#droppable.first as StoreWaiter;
      const isTurnedAway = overflow === "reject" || limit === 0 || (dropped === newcomer && !dropped.refusal);
      this.#refuse(dropped, isTurnedAway ? "queue-full" : "evicted");
    }
  }

  #setInLine(waiter: StoreWaiter, isInLine: boolean): void {
    if ((waiter.state === "in line") === isInLine) return;
    waiter.state = isInLine ? "in line" : "asking";
    this.#inLine += isInLine ? 1 : -1;
    this.#permitsInLine += isInLine ? waiter.permits : -waiter.permits;
    if (isInLine) this.#droppable.add(waiter);
    else this.#droppable.delete(waiter);
  }

  /** Takes a waiter out of the line that it is in, and back through the queues that it has passed. */
  #stepBack(waiter: StoreWaiter): void {
    waiter.queues[waiter.passed]?.line.delete(waiter);
    for (const [index, queue] of waiter.queues.entries()) {
      if (index < waiter.passed) queue.leave(costAt(waiter.request, queue));
      this.#dirty.add(queue);
    }
    waiter.passed = 0;
  }

  #refuse(waiter: StoreWaiter, reason: Reason): void {
    const now = this.#clock.now();
    const { summary = summaryWithoutReply(this.#decider.schema, waiter.request, reason), error } = waiter.refusal ?? {};
    const isAbandoned = reason === "aborted" || reason === "closed";
    const left = Math.ceil(Math.max(...waiter.queues.map(({ hold }) => hold?.until ?? 0)) - now);
    const retryAfterMs = isAbandoned ? undefined : Math.max(left, 1);
    // Behind a waiter that met the failure, this one has waited for the store too.
    const outcome = { summary: { ...summary, reason, retryAfterMs }, error: error ?? this.#decider.failure };
    this.#finish(waiter, outcome, now - waiter.since);
  }

  #finish(waiter: StoreWaiter, outcome: Outcome, waitedMs: number): void {
    const { signal, fairKey } = waiter.request;
    this.#stepBack(waiter);
    this.#setInLine(waiter, false);
    waiter.state = "done";
    waiter.cancelTimer?.();
    this.#waiters.delete(waiter);
    this.queued -= waiter.permits;
    if (this.#turns.get(fairKey) === waiter.turn) this.#turns.delete(fairKey);
    for (const queue of waiter.queues) {
      if (--queue.users > 0) continue;
      queue.open();
      this.#queues.delete(queue.id);
    }
    const group = signal && this.#abortGroups.get(signal);
    if (signal && group?.waiters.delete(waiter) && group.waiters.size === 0) {
      signal.removeEventListener("abort", group.abort);
      this.#abortGroups.delete(signal);
    }
    waiter.resolve(outcome, waitedMs);
    this.#onResize();
  }

  #abortGroup(signal: AbortSignal): Set<StoreWaiter> {
    const known = this.#abortGroups.get(signal);
    if (known !== undefined) return known.waiters;
    const waiters = new Set<StoreWaiter>();
    const abort = (): void => {
      for (const waiter of waiters) this.#refuse(waiter, "aborted");
      this.#moveLines();
    };
    this.#abortGroups.set(signal, { waiters, abort });
    signal.addEventListener("abort", abort);
    return waiters;
  }
}

/** What a request needs to pass a queue: a probe needs one permit, and 0 means that it needs none. */
function costAt({ costs }: Portions, { at }: LimitQueue<StoreWaiter>): number {
  return costs[at] === null ? 0 : costs[at] || 1;
}

/** Whether the store has said that a waiter's permits are due only after its timeout. */
function willTimeOut({ request, since }: StoreWaiter, queue: LimitQueue<StoreWaiter>): boolean {
  const { hold } = queue;
  return !!hold && !hold.mayEndEarly && costAt(request, queue) >= hold.cost && hold.until > since + request.timeoutMs;
}
