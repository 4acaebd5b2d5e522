// Fastify's request and reply, which the plugin and the NestJS guard both meet.

import { badInput } from "../errors/bad-input.js";
import type { Exchange } from "./exchange.js";
import { type ExpressRequest, expressFramework } from "./express.js";
import { type NodeResponse, peerOfSocket } from "./node-response.js";

/** The part of Fastify's request that is needed here. */
export interface RequestOfFastify {
  readonly raw: ExpressRequest;
  readonly server: object;
  /** Only with Fastify's own `trustProxy`. */
  readonly ips?: string[] | undefined;
}

/** The same of a reply. */
export interface ReplyOfFastify {
  readonly raw: NodeResponse;
  readonly request: RequestOfFastify;
  readonly sent: boolean;
  readonly log: { error(details: object, message: string): void };
  code(status: number): unknown;
  getHeader(name: string): unknown;
  getHeaders(): Readonly<Record<string, unknown>>;
  header(name: string, value: string): unknown;
  removeHeader(name: string): unknown;
  send(payload: unknown): unknown;
}

export const fastifyFramework = {
  user: expressFramework.user,
  header: ({ raw }: RequestOfFastify, name: string): string => expressFramework.header(raw, name),
  allHeaders: ({ raw }: RequestOfFastify): object => raw.headers,
  peer: ({ raw }: RequestOfFastify): string => peerOfSocket(raw),
  behindProxies(request: RequestOfFastify): string | undefined {
    const { ips } = request;
    // Fastify has not looked past the peer. It never does for a `trustProxy` that is a number.
    if (ips === undefined || ips.length < 2) return undefined;
    if (!checked.has(request.server)) refuseTrustingAll(request);
    checked.add(request.server);
    return ips.at(-1);
  },
  trustsPeer: (request: RequestOfFastify): boolean => trustedHops(request, request.raw.socket.remoteAddress, 1) > 0,
};

const checked = new WeakSet<object>();

const STRANGER = "240.0.0.1";
/** More than any real request passes. */
const MANY_HOPS = 32;

/** Fastify does not tell its setting, so it is shown a request that came through strangers and then this peer. */
function trustedHops(request: RequestOfFastify, remoteAddress: string | undefined, hops: number): number {
  const raw = { headers: { "x-forwarded-for": Array(hops).fill(STRANGER).join() }, socket: { remoteAddress } };
  return (Object.create(request, { raw: { value: raw } }).ips?.length ?? 1) - 1;
}

function refuseTrustingAll(request: RequestOfFastify): void {
  if (trustedHops(request, STRANGER, MANY_HOPS) < MANY_HOPS) return;
  throw badInput(
    "invalid-option",
    'with Fastify\'s "trustProxy" set to true, a client can choose its address: set it to the addresses of the proxies, or give the limiter its own "trustProxy"',
  );
}

/** Fastify would make a new string of each name, for every request. */
function lowerCase(name: string): string {
  if (name === "X-RateLimit-Remaining") return "x-ratelimit-remaining";
  if (name === "X-RateLimit-Limit") return "x-ratelimit-limit";
  return name === "X-RateLimit-Reset" ? "x-ratelimit-reset" : name;
}

/** Everything goes through the reply, which has the headers of other plugins and runs their hooks. */
export class FastifyExchange implements Exchange {
  readonly request: ExpressRequest;
  readonly response: NodeResponse;
  readonly reply: ReplyOfFastify;

  constructor(reply: ReplyOfFastify) {
    this.request = reply.request.raw;
    this.response = reply.raw;
    this.reply = reply;
  }

  get isAnswered(): boolean {
    return this.reply.sent || this.response.headersSent;
  }

  get(name: string): string | null {
    return this.reply.getHeader(lowerCase(name))?.toString() ?? null;
  }

  set(name: string, value: string): void {
    this.reply.header(lowerCase(name), value);
  }

  delete(name: string): void {
    this.reply.removeHeader(name);
  }

  headers(): Readonly<Record<string, unknown>> {
    return this.reply.getHeaders();
  }

  sendText(status: number, text: string): void {
    this.reply.code(status);
    this.reply.send(text);
  }

  send(response: Response): void {
    this.reply.send(response);
  }

  report(error: unknown): void {
    this.reply.log.error({ err: error }, "a rate limit failed after the response");
  }
}
