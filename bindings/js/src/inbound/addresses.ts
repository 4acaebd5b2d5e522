import type { ClientKeys } from "../../wasm/paceline.js";
import { badInput, mustBe } from "../errors/bad-input.js";
import { clipped, flatten, isRecord, MAX_TEXT } from "../input/options.js";
import { wasm } from "../wasm/instance.js";

export interface IpKeyOptions {
  /** How many leading bits of an IPv6 address make one client; 56 by default. */
  ipv6Prefix?: number | undefined;
}

export interface ProxyOptions extends IpKeyOptions {
  /**
   * How many proxies every request passes; or which, as addresses, ranges, `"loopback"` and `"private"`.
   * Without it, no forwarding header is read.
   */
  trustProxy?: number | string | readonly string[] | false | undefined;
  /** The header that those proxies write; `"x-forwarded-for"` by default. */
  proxyHeader?: string | undefined;
}

/**
 * The key of an address in any spelling: an IPv4 address itself, the network of an IPv6 one, and `"unknown"`
 * for anything else, so that making one up gains nothing.
 */
export function ipKey(address: string | null | undefined, options: IpKeyOptions = {}): string {
  return wasm().ipKey(typeof address === "string" ? clipped(address) : "", flatten(options));
}

/** An address as text, or as Node and Bun (`address`) or Deno (`hostname`) describe a peer. */
export type PeerAddress = string | { readonly address: string } | { readonly hostname: string } | null | undefined;

/** Reads what the option `address` gave. */
export function addressText(given: unknown): string {
  if (!isRecord(given) && typeof given !== "function") return String(given ?? "");
  const { address, hostname } = given as Record<string, unknown>;
  const text = address ?? hostname;
  if (typeof text === "string") return text;
  throw mustBe("invalid-request", 'what "address" gives', 'text, or an object with "address" or "hostname"', given);
}

/** Finds the client behind trusted proxies. */
export class Addresses {
  readonly #core: ClientKeys;
  readonly #header: string | undefined;

  constructor({ trustProxy, proxyHeader, ipv6Prefix }: ProxyOptions) {
    const trusted = Array.isArray(trustProxy) ? trustProxy.join() : trustProxy;
    this.#core = new (wasm().ClientKeys)(flatten({ trustProxy: trusted, proxyHeader, ipv6Prefix }));
    this.#header = this.#core.header();
  }

  /** `peer` is `undefined` where the server never tells it. */
  key(peer: string | undefined, readHeader: (name: string) => string): string {
    // The alternative is to count everyone as one client, without a word.
    if (peer === undefined && this.#core.needsPeer()) {
      throw badInput(
        "invalid-option",
        'this server does not tell the client\'s address: give "address", or the number of proxies in front; on Cloudflare that is { trustProxy: 1, proxyHeader: "cf-connecting-ip" }',
      );
    }
    // Proxies append, so it is the end of the header that counts.
    const forwarded = this.#header === undefined ? "" : readHeader(this.#header).slice(-MAX_TEXT);
    return this.#core.key(clipped(peer ?? ""), forwarded);
  }
}
