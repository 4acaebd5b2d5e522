// Finding whose request it is.

import { Addresses, addressText, type PeerAddress, type ProxyOptions } from "./addresses.js";
import { type Client, keyText } from "./keys.js";

export interface ClientOptions<Req, Rest extends unknown[]> extends ProxyOptions {
  /** Gives the id of the signed-in user, if any. It may be async. */
  user?: ((request: Req, ...rest: Rest) => unknown) | undefined;
  /** Gives the address of the connection, where the server is not one that tells it. It may be async. */
  address?: ((request: Req, ...rest: Rest) => PeerAddress | Promise<PeerAddress>) | undefined;
}

/** How to read the requests of one framework. */
export interface Framework<Req, Rest extends unknown[]> {
  user(request: Req): unknown;
  /** The connection's address, as `Addresses.key` takes it. */
  peer(request: Req, rest: Rest): string | undefined;
  /** The client's address, if the app's own setting for proxies has found one past the peer. */
  behindProxies?(request: Req): string | undefined;
  /** Whether that setting takes the peer for a proxy. */
  trustsPeer?(request: Req): boolean;
  /** All lines of a header, joined by commas. */
  header(request: Req, name: string): string;
  /** The headers by their names in lower case, where the server has such an object. */
  allHeaders?(request: Req): object;
  /** What the host passes beside a request, of which one may have `waitUntil`. */
  contexts?(request: Req, rest: Rest): readonly unknown[];
}

/** The id of a framework's `user`, under the names that JWTs, Passport's examples, Firebase and MongoDB give it. */
export function idOfUser(holder: object): unknown {
  const { user } = holder as { user?: Record<string, unknown> | null };
  // Text has a method called `sub`.
  if (typeof user !== "object" || user === null) return undefined;
  return user.id ?? user.sub ?? user.userId ?? user.user_id ?? user.uid ?? user._id ?? user.username;
}

export function clientFinder<Req, Rest extends unknown[]>(
  options: ClientOptions<Req, Rest>,
  framework: Framework<Req, Rest>,
): (request: Req, rest: Rest) => Client | Promise<Client> {
  const { user, address, trustProxy, ipv6Prefix } = options;
  const addresses = new Addresses(options);
  let behindPeer: Addresses | undefined;
  const keyOf = (peer: string | undefined, request: Req, finder = addresses): string =>
    finder.key(peer, (name) => framework.header(request, name));
  const ownKey = (request: Req, rest: Rest): string => {
    const client = trustProxy === undefined ? framework.behindProxies?.(request) : undefined;
    if (client !== undefined) return addresses.key(client);
    const peer = framework.peer(request, rest);
    const headers = framework.allHeaders?.(request);
    if (headers !== undefined && !addresses.readsAnyOf(headers)) return addresses.key(peer);
    if (trustProxy !== undefined || !framework.trustsPeer?.(request)) return keyOf(peer, request);
    // The app's proxy sent no X-Forwarded-For. If it names its client in another header, that is an error.
    behindPeer ??= new Addresses({ trustProxy: 1, ipv6Prefix });
    return keyOf(peer, request, behindPeer);
  };
  const findLater = async (given: unknown, request: Req, rest: Rest): Promise<Client> => {
    const id = keyText(await given, USER);
    if (address === undefined) return new LazyClient(id, ownKey, request, rest);
    try {
      const peer = addressText(await address(request, ...rest));
      return new LazyClient(id, () => keyOf(peer, request), request, rest);
    } catch (error) {
      // It reaches only a route that needs the address.
      const fail = (): never => {
        throw error;
      };
      return new LazyClient(id, fail, request, rest);
    }
  };
  return (request, rest) => {
    const id = user ? user(request, ...rest) : framework.user(request);
    if (address !== undefined || typeof (id as Partial<PromiseLike<unknown>> | undefined)?.then === "function")
      return findLater(id, request, rest);
    return new LazyClient(keyText(id, USER), ownKey, request, rest);
  };
}

const USER = "the user's id";

/** A route that never asks for the address needs no way to find it. */
class LazyClient<Req, Rest> implements Client {
  readonly user: string | undefined;
  readonly #findAddress: (request: Req, rest: Rest) => string;
  readonly #request: Req;
  readonly #rest: Rest;
  #address: string | undefined;

  constructor(user: string | undefined, findAddress: (request: Req, rest: Rest) => string, request: Req, rest: Rest) {
    this.user = user;
    this.#findAddress = findAddress;
    this.#request = request;
    this.#rest = rest;
  }

  get address(): string {
    this.#address ??= this.#findAddress(this.#request, this.#rest);
    return this.#address;
  }
}
