import { badInput, mustBe } from "../errors/bad-input.js";
import type { Plan } from "../types/plan.js";
import type { Attempter } from "./attempts.js";
import { type Admission, endingOf, Guard, type MiddlewareOptions, refusalText } from "./guard.js";
import { addHeaders, type HeaderTarget, LEGACY_HEADERS } from "./headers.js";
import { type ResponseHead, responseHead } from "./limit.js";
import type { RouteOptionsFor } from "./limiter-route.js";
import { isResponse } from "./responses.js";

/** The part of Express's or Node's request that the middleware needs. Give the real type to have all of it. */
export interface ExpressRequest {
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly socket: { readonly remoteAddress?: string | undefined };
  readonly ip?: string | undefined;
}

/** The same of a response. */
export interface ExpressResponse {
  statusCode: number;
  readonly headersSent: boolean;
  readonly destroyed: boolean;
  getHeader(name: string): unknown;
  getHeaderNames(): string[];
  setHeader(name: string, value: string): unknown;
  appendHeader(name: string, value: string): unknown;
  removeHeader(name: string): unknown;
  end(body: string | Uint8Array): unknown;
  once(event: "close", listener: () => void): unknown;
}

/** Makes Express middleware from a limiter, or the name of one. */
export type ExpressThrottle<Req, Res> = <Limited extends string | Attempter, Given = Plan>(
  limiter: Limited,
  options?: RouteOptionsFor<Req, [response: Res], Limited, Given>,
) => (request: Req, response: Res, next: (error?: unknown) => void) => void;

/**
 * Rate limiting for Express, and for anything else that has Node's request and response. By default the
 * signed-in user is `request.user.id`, and without `trustProxy` the app's `trust proxy` setting holds.
 */
export function expressMiddleware<
  Req extends ExpressRequest = ExpressRequest,
  Res extends ExpressResponse = ExpressResponse,
>(options: MiddlewareOptions<Req, [response: Res]> = {}): ExpressThrottle<Req, Res> {
  const guard = new Guard<Req, [Res]>(options, {
    user: (request) => (request as { user?: { id?: unknown } }).user?.id,
    peer: (request) => (options.trustProxy === undefined ? appsAddress(request) : request.socket.remoteAddress) ?? "",
    header: (request, name) => String(request.headers[name] ?? ""),
    contexts: () => [],
  });
  return (limiter, routeOptions) => {
    const admit = guard.attach(limiter, routeOptions);
    return (request, response, next) => {
      const decide = async (): Promise<boolean> => {
        const admission = await admit(request, [response]);
        if (admission === undefined) return true;
        if (admission.lease.granted) return watch(admission, response, next);
        await refuse(admission, response);
        return false;
      };
      // Express takes a falsy error, or the text "route", as leave to go on.
      const fail = (error: unknown): void =>
        next(typeof error === "object" && error ? error : new Error(String(error)));
      decide().then((passes) => passes && next(), fail);
    };
  };
}

function appsAddress(request: ExpressRequest & { app?: { get?(setting: string): unknown } }): string | undefined {
  if (request.app?.get?.("trust proxy") === true) {
    throw badInput(
      "invalid-option",
      'with Express\'s "trust proxy" set to true, a client can choose its address: set it, or "trustProxy", to the number of proxies or to their addresses',
    );
  }
  return request.ip ?? request.socket.remoteAddress;
}

/** Ends the lease with the response. Returns whether there is still anyone to answer. */
function watch(
  { headers, review, end: endLease }: Admission,
  response: ExpressResponse,
  fail: (error: unknown) => void,
) {
  const end = async (): Promise<void> => {
    // A client that hangs up early leaves the status at 200, and must not earn a refund by that.
    const status = response.headersSent ? response.statusCode : undefined;
    try {
      if (status !== undefined && review !== undefined) await review(headOf(response));
    } finally {
      await endLease(status === undefined ? "release" : endingOf(status));
    }
  };
  if (response.destroyed) {
    end().catch(fail);
    return false;
  }
  response.once("close", () => end().catch(fail));
  if (!response.headersSent) addHeaders(targetOf(response), headers);
  return true;
}

async function refuse({ lease, status, headers, respond }: Admission, response: ExpressResponse): Promise<void> {
  // These are of limits further out, which granted.
  for (const name of LEGACY_HEADERS) response.removeHeader(name);
  if (respond === undefined) {
    response.statusCode = status;
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    response.setHeader("Content-Type", "text/plain; charset=utf-8");
    response.end(refusalText(status));
    return;
  }
  // A handler either sends the response itself, as is usual in Express, or gives a `Response`.
  const given = await respond({ lease, status, headers });
  if (!isResponse(given)) {
    // Calls such as `render` and `pipe` send later, and give nothing or the response.
    if (given === undefined || given === response || response.headersSent) return;
    throw mustBe("invalid-request", "what a response handler gives", "a Response, unless it sends one itself", given);
  }
  const body = new Uint8Array(await given.arrayBuffer());
  response.statusCode = given.status;
  given.headers.forEach((value, name) => {
    response[name === "set-cookie" ? "appendHeader" : "setHeader"](name, value);
  });
  response.end(body);
}

function targetOf(response: ExpressResponse): HeaderTarget {
  return {
    get: (name) => response.getHeader(name)?.toString() ?? null,
    set: (name, value) => response.setHeader(name, value),
    delete: (name) => response.removeHeader(name),
  };
}

function headOf(response: ExpressResponse): ResponseHead {
  const pairs = response.getHeaderNames().map((name): [string, string] => [name, String(response.getHeader(name))]);
  return responseHead(response.statusCode, new Headers(pairs));
}
