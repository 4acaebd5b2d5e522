import { badInput } from "../errors/bad-input.js";
import type { Plan } from "../types/plan.js";
import type { Attempter } from "./attempts.js";
import { idOfUser } from "./client.js";
import type { ThrottleControls } from "./controls.js";
import { type Exchange, proceed } from "./exchange.js";
import { Guard, type MiddlewareOptions } from "./guard.js";
import type { RouteOptionsFor } from "./limiter-route.js";
import { type NodeRequest, type NodeResponse, peerOfSocket } from "./node-response.js";

/** The part of Express's or Node's request that the middleware needs. Give the real type to have all of it. */
export interface ExpressRequest extends NodeRequest {
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  readonly ip?: string | undefined;
  readonly ips?: readonly string[] | undefined;
}

/** The same of a response. */
export interface ExpressResponse extends NodeResponse {
  statusCode: number;
  getHeader(name: string): unknown;
  getHeaders(): Readonly<Record<string, unknown>>;
  setHeader(name: string, value: string | string[]): unknown;
  removeHeader(name: string): unknown;
  end(body: string | Uint8Array): unknown;
}

/** Makes Express middleware from a limiter, or the name of one. */
export type ExpressThrottle<Req, Res> = <Limited extends string | Attempter, Given = Plan>(
  limiter: Limited,
  options?: RouteOptionsFor<Req, [response: Res], Limited, Given>,
) => (request: Req, response: Res, next: (error?: unknown) => void) => void;

/**
 * Rate limiting for Express, and for anything else that has Node's request and response. By default the
 * signed-in user is the id of `request.user`, and without `trustProxy` the app's `trust proxy` setting holds.
 */
export function expressMiddleware<
  Req extends ExpressRequest = ExpressRequest,
  Res extends ExpressResponse = ExpressResponse,
>(options: MiddlewareOptions<Req, [response: Res]> = {}): ExpressThrottle<Req, Res> & ThrottleControls {
  const guard = new Guard<Req, [Res]>(options, expressFramework);
  const throttle: ExpressThrottle<Req, Res> = (limiter, routeOptions) => {
    const admit = guard.attach(limiter, routeOptions);
    return (request, response, next) => proceed(admit, request, new ExpressExchange(request, response), next);
  };
  return Object.assign(throttle, guard.controls);
}

export const expressFramework = {
  user: idOfUser,
  peer: peerOfSocket,
  allHeaders: (request: ExpressRequest): object => request.headers,
  header: (request: Pick<ExpressRequest, "headers">, name: string): string => request.headers[name]?.toString() ?? "",
  behindProxies(request: ExpressRequest): string | undefined {
    const setting = settingOf(request, "trust proxy") ?? false;
    // Unlike `ip`, `ips` never has the peer.
    if (setting !== true) return setting === false ? undefined : request.ips?.[0];
    throw badInput(
      "invalid-option",
      'with Express\'s "trust proxy" set to true, a client can choose its address: set it, or "trustProxy", to the number of proxies or to their addresses',
    );
  },
  trustsPeer(request: ExpressRequest): boolean {
    const trusts = settingOf(request, "trust proxy fn");
    return typeof trusts === "function" && trusts(request.socket.remoteAddress, 0);
  },
};

function settingOf(request: object, name: string): unknown {
  return (request as { app?: { get?(setting: string): unknown } }).app?.get?.(name);
}

export class ExpressExchange implements Exchange {
  readonly request: ExpressRequest;
  readonly response: ExpressResponse;

  constructor(request: ExpressRequest, response: ExpressResponse) {
    this.request = request;
    this.response = response;
  }

  get reply(): ExpressResponse {
    return this.response;
  }

  get isAnswered(): boolean {
    return this.response.headersSent || this.response.writableEnded;
  }

  get(name: string): string | null {
    return this.response.getHeader(name)?.toString() ?? null;
  }

  set(name: string, value: string): void {
    this.response.setHeader(name, value);
  }

  delete(name: string): void {
    this.response.removeHeader(name);
  }

  headers(): Readonly<Record<string, unknown>> {
    return this.response.getHeaders();
  }

  sendText(status: number, text: string): void {
    this.response.statusCode = status;
    this.response.end(text);
  }

  async send(given: Response): Promise<void> {
    const body = new Uint8Array(await given.arrayBuffer());
    if (this.isAnswered) return;
    const { response } = this;
    response.statusCode = given.status;
    given.headers.forEach((value, name) => {
      response.setHeader(
        name,
        name === "set-cookie" ? [response.getHeader(name) ?? [], value].flat().map(String) : value,
      );
    });
    response.end(body);
  }

  report(error: unknown): void {
    console.error(error);
  }
}
