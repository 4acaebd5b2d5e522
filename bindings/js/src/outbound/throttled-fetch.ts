import { WaitingLimiter } from "../engine/base-limiter.js";
import { hold } from "../engine/hold.js";
import { mustBe } from "../errors/bad-input.js";
import { LimitError } from "../errors/limit-error.js";
import type { Verdict } from "../http/verdict.js";
import { refuseExtra } from "../input/arguments.js";
import { checkFunctions, checkOptions, flatten, isRecord, refuseUnknown } from "../input/options.js";
import { checkSignal } from "../input/request.js";
import { parseFlag } from "../input/values.js";
import { eitherSignal, RetryCall, type RetryOptions, type Rules, readRules } from "../retry/call.js";
import { CoreRetryPolicy, type RetryPolicy } from "../retry/retry.js";
import type { SyncOptions } from "../types/headers.js";
import type { Lease } from "../types/lease.js";
import type { LimitRequest, RequestOptions } from "../types/request.js";
import { wasm } from "../wasm/instance.js";
import { checkNeedsNoRequest, mergeRequests, resourceCost } from "./call-request.js";
import { startOfBody } from "./error-body.js";
import { GlobalFetch } from "./global-fetch.js";
import { discard, whileBodyIsRead } from "./held-body.js";
import type { Measured, Meter } from "./meters.js";
import {
  canReplay,
  type Fetch,
  type FetchInput,
  isIdempotent,
  isMalformed,
  replayed,
  signalOf,
  urlOf,
} from "./outgoing.js";
import { type Destination, type FetchLimiter, retryAfter, Servers } from "./servers.js";

type OfCall<Result> = (input: FetchInput, init: RequestInit | undefined) => Result;

export interface ThrottledFetchOptions<Granted extends Lease = Lease>
  extends Pick<SyncOptions, "profile" | "maxPause"> {
  /** Estimates and settles each call's cost, as `meters.openai()` does. What `request` gives is laid over that. */
  meter?: Meter | undefined;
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

const OPTIONS = ["meter", "request", "onResponse", "retry", "idempotent", "fetch", "profile", "maxPause"];
/** How long a 429 holds callers if it names no time and is not retried. */
const BARE_HOLD_MS = 1000;

/** One call to the throttled function. */
interface Exchange {
  readonly input: FetchInput;
  readonly init: RequestInit | undefined;
  readonly request: RequestOptions;
  readonly measured: Measured | undefined;
  readonly to: Destination;
  readonly call: RetryCall;
}

/** How an attempt went, and the wait before the next if there is to be one. */
type Result = { response: Response; delay: number | undefined } | { response?: undefined; delay: number };

class Throttle<Granted extends Lease> {
  readonly #limiter: FetchLimiter<Granted>;
  readonly #options: ThrottledFetchOptions<Granted>;
  readonly #syncOptions: SyncOptions;
  readonly #servers: Servers;
  readonly #rules: Rules;
  readonly #retries: boolean;
  readonly #global = new GlobalFetch();

  constructor(limiter: FetchLimiter<Granted>, options: ThrottledFetchOptions<Granted>) {
    const { retry = true, profile, maxPause } = options;
    this.#limiter = limiter;
    this.#options = options;
    this.#servers = Servers.of(limiter);
    if (options.request === undefined && options.meter === undefined)
      checkNeedsNoRequest(this.#servers.handle, profile);
    this.#syncOptions = { ...(profile !== undefined && { profile }), ...(maxPause !== undefined && { maxPause }) };
    // A bad option must not wait for the first response to show.
    wasm().parseRateHeaders([], flatten(this.#syncOptions), 0);
    this.#retries = retry !== false;
    this.#rules =
      retry instanceof CoreRetryPolicy
        ? CoreRetryPolicy.rulesOf(retry)
        : readRules({ maxRetryAfter: maxPause, ...(typeof retry === "object" && retry) }, this.#servers.clock);
  }

  async fetch(input: FetchInput, init: RequestInit | undefined): Promise<Response> {
    if (this.#global.isLoopingBack(init)) {
      const send = this.#options.fetch ?? this.#global.original;
      return send(input, init);
    }
    try {
      return await this.#call(input, init);
    } catch (error) {
      // A meter keeps an estimate within the limit, which the server may have lowered while the call waited.
      if (!(this.#options.meter && error instanceof LimitError && error.reason === "impossible")) throw error;
      return this.#call(input, init);
    }
  }

  async #call(input: FetchInput, init: RequestInit | undefined): Promise<Response> {
    const { meter, request: requestOf, profile } = this.#options;
    const [url, measured] = [urlOf(input), meter && (await meter.measure(input, init, this.#limiter))];
    const usual = measured?.request ?? resourceCost(this.#servers.handle, profile, url.pathname);
    const request = mergeRequests(usual, await requestOf?.(input, init));
    const to = this.#servers.destination(url, request.key);
    const call = new RetryCall(
      this.#rules,
      eitherSignal(checkSignal(signalOf(input, init)), checkSignal(request.signal)),
    );
    try {
      for (;;) {
        const { response, delay } = await this.#attempt({ input, init, request, measured, to, call });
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
    const { input, init, request, to, call } = exchange;
    const { signal } = call;
    const lease = (await this.#servers.admit(to, { ...request, signal }, this.#syncOptions)) as Granted;
    // Every way on from here ends the lease, and so its renewal.
    hold(lease);
    let response: Response;
    try {
      exchange.measured?.granted(lease);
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
      !call.signal?.aborted && (await this.#mayRepeat(exchange, "if-idempotent"))
        ? await call.delayAfter(error, true, undefined)
        : undefined;
    if (delay === undefined) throw error;
    return delay;
  }

  async #afterResponse(received: Response, lease: Granted, exchange: Exchange): Promise<Result> {
    const { measured, to, call } = exchange;
    const [{ status }, { clock, handle }] = [received, this.#servers];
    // A meter gives back the cost of a refused call, and the server's figures must come after that.
    const metered = measured?.watch(received, lease) ?? received;
    const { outcome, repeat, waitMs, isCached } = await this.#follow(metered, to);
    const bareHold = (ms: number): Promise<void> | undefined =>
      outcome === "throttled" && waitMs === 0 && !isCached
        ? this.#servers.follow(to, retryAfter(ms), this.#syncOptions).synced
        : undefined;

    const returned = await this.#options.onResponse?.(metered, lease);
    const response = returned !== undefined && returned instanceof Response ? returned : metered;
    const mayRetry = status >= 400 && (await this.#mayRepeat(exchange, repeat));
    const delay = mayRetry ? await call.delayAfter(response, repeat !== "no", waitMs || undefined) : undefined;
    await bareHold(delay ?? BARE_HOLD_MS);

    const end = (broke: boolean): void => {
      if (outcome === "throttled") lease.failure("throttled");
      else if (outcome === "failure") lease.failure();
      else if (broke) reportBreak(lease, call.signal);
      else lease.success();
    };
    const holdsNothing = handle?.isAllBuiltIn && handle.holders.length === 0;
    return { response: holdsNothing && delay === undefined ? response : whileBodyIsRead(response, clock, end), delay };
  }

  async #follow(response: Response, to: Destination): Promise<Verdict> {
    const [{ status, headers }, servers] = [response, this.#servers];
    const options = { ...this.#syncOptions, status };
    const withBody = async (): Promise<SyncOptions> => ({
      ...options,
      body: await startOfBody(response, servers.clock),
    });
    const needsBody = wasm().needsBody(status);
    // A wait that the headers name holds others at once, however slow the body is.
    const canHoldNow = !needsBody || servers.judge(headers, options).waitMs > 0;
    const { verdict, synced } = servers.follow(to, headers, canHoldNow ? options : await withBody());
    await synced;
    return needsBody && canHoldNow ? { ...verdict, repeat: servers.judge(headers, await withBody()).repeat } : verdict;
  }

  #mayRepeat({ input, init, call }: Exchange, repeat: Verdict["repeat"]): boolean | Promise<boolean> {
    if (!this.#retries || !canReplay(init)) return false;
    if (repeat === "yes") return true;
    const { idempotent = isIdempotent(input, init) } = this.#options;
    return typeof idempotent === "function" ? call.race(idempotent(input, init)) : idempotent;
  }

  #announceRetry(delay: number): void {
    if (this.#servers.handle === undefined) return;
    const { runtime, id } = this.#servers.handle;
    runtime.engine.noteRetry(id, delay);
    runtime.poll();
  }
}

/** A caller that changes its mind says nothing of the server. One whose time runs out does. */
function reportBreak(lease: Lease, signal: AbortSignal | undefined): void {
  if (signal?.aborted && signal.reason?.name !== "TimeoutError") lease.release();
  else lease.failure();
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
  if (options.meter !== undefined && typeof options.meter?.measure !== "function") {
    throw mustBe("invalid-option", '"meter"', "a meter; give meters.openai() itself as the options", options.meter);
  }
  if (idempotent !== undefined && typeof idempotent !== "boolean" && typeof idempotent !== "function") {
    throw mustBe("invalid-option", '"idempotent"', "true, false or a function", idempotent);
  }
  if (retry !== undefined && typeof retry !== "boolean" && !isRecord(retry)) {
    throw mustBe("invalid-option", '"retry"', "a policy, options such as { attempts: 3 }, or false", retry);
  }
  const throttle = new Throttle(limiter, { ...options, idempotent, retry });
  const throttled: Fetch = (input, init) => WaitingLimiter.during(limiter, throttle.fetch(input, init));
  GlobalFetch.skip(throttled);
  return throttled;
}
