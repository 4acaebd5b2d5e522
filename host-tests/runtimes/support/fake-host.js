// What deployed Workers do and local workerd hides, on a manual clock:
// - At module scope the clock reads 0, and timers and random values throw.
// - A request's clock moves only across I/O. A timer moves it to the time for which it was set, however late.
// - When a request ends, so do its timers and whatever it had chained to a promise.
// - A request that waits with no timer is killed as hung.

import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { createContext, runInContext } from "node:vm";
import { buildSync } from "esbuild";
import { checkout } from "./project.js";

const EPOCH = 1.8e12;
const [bundle] = buildSync({
  stdin: { contents: 'export * from "paceline";', resolveDir: checkout },
  bundle: true,
  write: false,
  globalName: "paceline",
}).outputFiles;

export class FakeHost {
  /** Milliseconds since the first request could come. */
  time = 0;
  timersFired = 0;
  #requests = [];
  /** The request that began this turn. */
  #active;
  #current = new AsyncLocalStorage();

  constructor({ userAgent = "Cloudflare-Workers", wakesAcrossRequests = true } = {}) {
    const now = () => this.#current.getStore()?.now ?? 0;
    const context = createContext({
      AbortController,
      atob,
      TextDecoder,
      TextEncoder,
      FinalizationRegistry: undefined,
      navigator: { userAgent },
      Cloudflare: { compatibilityFlags: { handle_cross_request_promise_resolution: wakesAcrossRequests } },
      performance: { timeOrigin: 0, now },
      crypto: { getRandomValues: (array) => this.#request() && array.fill(7n) },
      setTimeout: (fire, ms) => {
        const request = this.#request();
        const timer = { request, fire, due: request.now - EPOCH + ms };
        request.timers.add(timer);
        return timer;
      },
      clearTimeout: (timer) => this.#request().timers.delete(timer),
    });
    const builtIns = runInContext("({ Date, Math, Promise })", context);
    builtIns.Date.now = now;
    builtIns.Math.random = () => this.#request() && 0.5;
    const { then } = builtIns.Promise.prototype;
    const resume = (callback, value) => {
      const request = this.#current.getStore();
      if (request?.state === "ended") return undefined;
      // To be woken by another request is I/O too.
      if (request !== undefined && request !== this.#active) request.now = EPOCH + this.time;
      return callback(value);
    };
    // biome-ignore lint/suspicious/noThenProperty: this is the real `then`, made to drop a dead request's callbacks
    builtIns.Promise.prototype.then = function (fulfil, reject) {
      return then.call(this, fulfil && ((value) => resume(fulfil, value)), reject);
    };
    this.paceline = runInContext(`${bundle.text}; paceline`, context);
  }

  get currentRequest() {
    return this.#current.getStore();
  }

  get liveTimers() {
    return this.#requests.reduce((count, { timers }) => count + timers.size, 0);
  }

  /** Starts a request. Once the handler has finished, the request has `result` and `at`. */
  async start(handler) {
    const request = { state: "running", now: EPOCH + this.time, timers: new Set() };
    this.#requests.push(request);
    this.#active = request;
    this.#current.run(request, async () => {
      const result = await handler();
      if (request.state === "running") Object.assign(request, { result, at: this.time });
      this.end(request);
    });
    await this.#finishTurn();
    return request;
  }

  end(request) {
    request.state = "ended";
    request.timers.clear();
  }

  /** Holds back a request's timers until then, as when the isolate is busy. */
  stall(request, until) {
    request.stalledUntil = until;
  }

  async advanceTo(time) {
    const firesAt = ({ due, request }) => Math.max(due, request.stalledUntil ?? 0, this.time);
    for (;;) {
      const timers = this.#requests.flatMap((request) => [...request.timers]);
      const next = timers.reduce((first, timer) => (firesAt(timer) < firesAt(first) ? timer : first), timers[0]);
      if (next === undefined || firesAt(next) > time) break;
      this.time = firesAt(next);
      this.timersFired++;
      this.#active = next.request;
      next.request.timers.delete(next);
      next.request.now = Math.max(next.request.now, EPOCH + next.due);
      this.#current.run(next.request, next.fire);
      await this.#finishTurn();
    }
    this.time = time;
  }

  #request() {
    const request = this.#current.getStore();
    if (request === undefined) throw new Error("Disallowed operation called within global scope");
    return request;
  }

  async #finishTurn() {
    await setImmediate();
    this.#requests = this.#requests.filter(({ state }) => state === "running");
    if (this.#requests.some(({ timers }) => timers.size === 0)) throw new Error(`a request hung at ${this.time}`);
  }
}
