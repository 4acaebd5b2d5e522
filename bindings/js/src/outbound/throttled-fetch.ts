import { coreOf } from "../compose/shared-core.js";
import { WaitingLimiter } from "../engine/base-limiter.js";
import type { LimiterHandle } from "../engine/handle.js";
import { hold } from "../engine/hold.js";
import { CoreLimiter } from "../engine/limiter.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { LimitError } from "../errors/limit-error.js";
import { discard, untilBodyEnds } from "../http/held-body.js";
import { parseRateHeaders } from "../http/rate-headers.js";
import { refuseExtra } from "../input/arguments.js";
import { checkFunctions, checkOptions, flatten, isRecord, refuseUnknown } from "../input/options.js";
import { checkSignal, requestOptions } from "../input/request.js";
import { parseFlag } from "../input/values.js";
import { eitherSignal, RetryCall, type RetryOptions, type Rules, readRules } from "../retry/call.js";
import { isTransient } from "../retry/classify.js";
import { CoreRetryPolicy, type RetryPolicy } from "../retry/retry.js";
import { readClock, wallTime } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { LimitRequest, RequestOptions } from "../types/request.js";
import { wasm } from "../wasm/instance.js";
import { GlobalFetch } from "./global-fetch.js";
import { canReplay, type Fetch, type FetchInput, isIdempotent, isMalformed, replayed, signalOf } from "./outgoing.js";

/** What `throttledFetch` needs of a limiter. A shared limiter's answers may be promises. */
export interface FetchLimiter<Granted extends Lease = Lease> {
  acquire(request: RequestOptions): Granted | Promise<Granted>;
  sync(headers: Headers, options: SyncOptions): unknown;
  readonly clock?: Clock | undefined;
}

type OfCall<Result> = (input: FetchInput, init: RequestInit | undefined) => Result;

export interface ThrottledFetchOptions<Granted extends Lease = Lease> extends Omit<SyncOptions, "key" | "member"> {
  /** Gives a call's key, cost, plan, priority and queue timeout. Required if a member has `by`, or counts tokens. */
  request?: OfCall<LimitRequest | undefined | Promise<LimitRequest | undefined>> | undefined;
  /** Sees every response, retried ones too, and can settle its lease. A response that it returns is used instead. */
  onResponse?: ((response: Response, lease: Granted) => unknown) | undefined;
  retry?: RetryPolicy | RetryOptions | boolean | undefined;
  /** Whether a call is safe to repeat after a 5xx or a network error. By default its method or `Idempotency-Key` says. */
  idempotent?: boolean | OfCall<boolean | Promise<boolean>> | undefined;
  /** The global `fetch` by default. */
  fetch?: Fetch | undefined;
}

const OPTIONS = ["request", "onResponse", "retry", "idempotent", "fetch", "profile", "maxPause"];
/** How long a 429 holds callers if it names no time and is not retried. */
const BARE_HOLD_MS = 1000;

/** One call to the throttled function. */
interface Exchange {
  readonly input: FetchInput;
  readonly init: RequestInit | undefined;
  readonly request: RequestOptions;
  readonly call: RetryCall;
}

/** How an attempt went, and the wait before the next if there is to be one. */
type Result = { response: Response; delay: number | undefined } | { response?: undefined; delay: number };

class Throttle<Granted extends Lease> {
  readonly #limiter: FetchLimiter<Granted>;
  readonly #options: ThrottledFetchOptions<Granted>;
  readonly #syncOptions: SyncOptions;
  readonly #clock: Clock;
  readonly #rules: Rules;
  readonly #retries: boolean;
  readonly #global = new GlobalFetch();
  /** Of its built-in members, where they can be seen. */
  readonly #handle: LimiterHandle | undefined;

  constructor(limiter: FetchLimiter<Granted>, options: ThrottledFetchOptions<Granted>) {
    const { retry = true, profile, maxPause } = options;
    this.#limiter = limiter;
    this.#options = options;
    const core = coreOf(limiter);
    this.#handle = core instanceof CoreLimiter ? CoreLimiter.handleOf(core) : undefined;
    if (options.request === undefined) this.#checkNeedsNoRequest();
    this.#syncOptions = { ...(profile !== undefined && { profile }), ...(maxPause !== undefined && { maxPause }) };
    // A bad option must not wait for the first response to show.
    wasm().parseRateHeaders([], flatten(this.#syncOptions), 0);
    this.#clock = readClock(limiter.clock);
    this.#retries = retry !== false;
    this.#rules =
      retry instanceof CoreRetryPolicy
        ? CoreRetryPolicy.rulesOf(retry)
        : readRules({ maxRetryAfter: maxPause, ...(typeof retry === "object" && retry) }, this.#clock);
  }

  async fetch(input: FetchInput, init: RequestInit | undefined): Promise<Response> {
    if (this.#global.isLoopingBack) return (this.#options.fetch ?? this.#global.original)(input, init);
    const request = requestOptions(await this.#options.request?.(input, init));
    const call = new RetryCall(
      this.#rules,
      eitherSignal(checkSignal(signalOf(input, init)), checkSignal(request.signal)),
    );
    try {
      for (;;) {
        const { response, delay } = await this.#attempt({ input, init, request, call });
        if (delay === undefined) return response as Response;
        this.#announceRetry(delay);
        // A short body drains meanwhile, which keeps its connection fit for use.
        await call.sleep(delay).finally(() => response && discard(response));
      }
    } finally {
      call.end();
    }
  }

  async #attempt(exchange: Exchange): Promise<Result> {
    const { input, init, request, call } = exchange;
    const { signal } = call;
    const lease = await this.#limiter.acquire({ ...request, signal });
    if (signal?.aborted) {
      if (lease.granted) lease.refund();
      throw signal.reason;
    }
    if (!lease.granted) throw new LimitError(lease);
    // Every way on from here ends the lease, and so its renewal.
    hold(lease);
    let response: Response;
    try {
      // Browsers refuse a `fetch` that is called as another object's method.
      const send = this.#options.fetch ?? this.#global.send;
      const isOwnSignal = signal === (signalOf(input, init) ?? undefined);
      response = await send(
        this.#retries ? replayed(input, init) : input,
        isOwnSignal ? init : { ...init, signal: signal ?? null },
      );
    } catch (error) {
      return { delay: await this.#afterError(error, lease, exchange) };
    }
    try {
      return await this.#afterResponse(response, lease, exchange);
    } catch (error) {
      discard(response);
      lease.release();
      throw error;
    }
  }

  /** The wait before the next attempt. Throws if there is none to be. */
  async #afterError(error: unknown, lease: Granted, exchange: Exchange): Promise<number> {
    const { input, init, call } = exchange;
    // Another fetch may accept what the global one does not, and without retries a request's body is used up.
    const canJudge = this.#options.fetch === undefined && this.#retries;
    const wasNeverSent = error instanceof LimitError || (canJudge && isMalformed(input, init));
    if (wasNeverSent) {
      lease.refund();
      throw error;
    }
    reportBreak(lease, call.signal);
    const delay =
      !call.signal?.aborted && (await this.#mayRepeat(exchange, false))
        ? await call.delayAfter(error, true, undefined)
        : undefined;
    if (delay === undefined) throw error;
    return delay;
  }

  async #afterResponse(received: Response, lease: Granted, exchange: Exchange): Promise<Result> {
    const { request, call } = exchange;
    const { status } = received;
    const headers = status < 400 ? withoutRetryAfter(received.headers) : received.headers;
    const { profile } = this.#syncOptions;
    const said = status < 400 ? undefined : parseRateHeaders(headers, { profile, nowMs: wallTime(this.#clock) });
    const waitMs = said?.waitMs || undefined;
    // GitHub also refuses with a 403.
    const isThrottled = status === 429 || (status === 403 && waitMs !== undefined);
    await this.#sync(headers, request);

    const returned = await this.#options.onResponse?.(received, lease);
    const response = returned instanceof Response ? returned : received;
    const mayRetry = status >= 400 && (await this.#mayRepeat(exchange, isThrottled));
    const delay = mayRetry ? await call.delayAfter(response, isThrottled || isTransient(status), waitMs) : undefined;
    if (isThrottled && waitMs === undefined) {
      await this.#sync(new Headers({ "retry-after": ((delay ?? BARE_HOLD_MS) / 1000).toFixed(6) }), request);
    }

    const end = (broke: boolean): void => {
      if (isThrottled) lease.failure("throttled");
      else if (status >= 500 || status === 408) lease.failure();
      else if (broke) reportBreak(lease, call.signal);
      else lease.success();
    };
    const holdsNothing = this.#handle?.isAllBuiltIn && this.#handle.holders.length === 0;
    return { response: holdsNothing && delay === undefined ? response : untilBodyEnds(response, end), delay };
  }

  /** A throttled call was not carried out, so it is safe to repeat whatever its method. */
  #mayRepeat({ input, init, call }: Exchange, isThrottled: boolean): boolean | Promise<boolean> {
    if (!this.#retries || !canReplay(init)) return false;
    if (isThrottled) return true;
    const { idempotent = isIdempotent(input, init) } = this.#options;
    return typeof idempotent === "function" ? call.race(idempotent(input, init)) : idempotent;
  }

  async #sync(headers: Headers, { key }: RequestOptions): Promise<void> {
    try {
      await this.#limiter.sync(headers, { ...this.#syncOptions, ...(key !== undefined && key !== null && { key }) });
    } catch (error) {
      // The limiter may have closed, or dropped the key, while the call was out. The response is still good.
      if (Object(error).code !== "closed") console.error("paceline: following a response's headers failed", error);
    }
  }

  #announceRetry(delay: number): void {
    if (this.#handle === undefined) return;
    const { runtime, id } = this.#handle;
    runtime.engine.noteRetry(id, delay);
    runtime.poll();
  }

  #checkNeedsNoRequest(): void {
    for (const { by, unit = "requests" } of this.#handle?.members ?? []) {
      if (by === undefined && unit.toLowerCase() === "requests") continue;
      const need = by === undefined ? `cost in "${unit}"` : `key "${by}"`;
      throw badInput("invalid-option", `the option "request" is required, to give each call's ${need}`);
    }
  }
}

/** A caller that changes its mind says nothing of the server. One whose time runs out does. */
function reportBreak(lease: Lease, signal: AbortSignal | undefined): void {
  if (signal?.aborted && signal.reason?.name !== "TimeoutError") lease.release();
  else lease.failure();
}

/** On a 202 or a redirect, `Retry-After` is about that one resource and should hold nobody. */
function withoutRetryAfter(headers: Headers): Headers {
  const kept = new Headers(headers);
  for (const name of ["retry-after", "retry-after-ms", "x-amz-retry-after"]) kept.delete(name);
  return kept;
}

/**
 * A `fetch` that waits for the limiter, follows the server's rate headers and retries through the limiter.
 * It resolves with the last response, whatever its status, and rejects with `LimitError` if the limiter refuses.
 */
export function throttledFetch<Granted extends Lease = Lease>(
  limiter: FetchLimiter<Granted>,
  options: ThrottledFetchOptions<Granted> = {},
): Fetch {
  refuseExtra(arguments, 2, "throttledFetch(limiter, options)");
  if (typeof limiter?.acquire !== "function" || typeof limiter.sync !== "function") {
    throw mustBe("invalid-option", "the limiter", "a limiter, with the functions acquire and sync", limiter);
  }
  checkOptions(options as unknown);
  refuseUnknown(options, OPTIONS);
  const { request, onResponse, fetch } = options;
  const [idempotent, retry] = [parseFlag(options.idempotent), parseFlag(options.retry)];
  checkFunctions({ request, onResponse, fetch });
  if (idempotent !== undefined && typeof idempotent !== "boolean" && typeof idempotent !== "function") {
    throw mustBe("invalid-option", '"idempotent"', "true, false or a function", idempotent);
  }
  if (retry !== undefined && typeof retry !== "boolean" && !isRecord(retry)) {
    throw mustBe("invalid-option", '"retry"', "a policy, options such as { attempts: 3 }, or false", retry);
  }
  const throttle = new Throttle(limiter, { ...options, idempotent, retry });
  return (input, init) => WaitingLimiter.during(limiter, throttle.fetch(input, init));
}
