// What may be passed on of a client's error, and what the user can do about it.

import type { Driver } from "./client-libraries.js";

/** What @upstash/redis and ioredis's cluster put before the server's message. */
const PREAMBLE = /^(Command failed: |Too many Cluster redirections\. Last error: (\w*Error: )?)/;
/** Where @upstash/redis or the server starts to quote the command, or a body that may echo it. */
const QUOTATION = /(, command was:|, with args beginning with:|(?<=response body):).*/s;
/** The script may have built this key itself. */
const DENIED_KEY = /the '.*' key/s;
const CREDENTIALS = /[\w+.-]{1,20}:\/\/\S*|Bearer [^"]*/g;
/** A quotation may be cut short, so only this much of a key or an argument is looked for. */
const START_LENGTH = 12;

/** The error's message, from the server's code on if it has one, without keys, arguments or credentials. */
export function messageOf(error: unknown, keys: readonly string[], args: readonly string[]): string {
  let text = wordsOf(error)
    .replace(PREAMBLE, "")
    .replace(QUOTATION, "")
    .replace(DENIED_KEY, "a key")
    .replace(CREDENTIALS, "…");
  // A shorter argument, such as "1", would be found in any message.
  for (const sent of [...keys, ...args.filter(({ length }) => length >= START_LENGTH)]) {
    const at = text.indexOf(sent.slice(0, START_LENGTH));
    if (at >= 0) text = `${text.slice(0, at)}…`;
  }
  return text;
}

function wordsOf(error: unknown): string {
  if (typeof error !== "object" || error === null) return String(error);
  const { message, code, cause } = error as { message?: unknown; code?: unknown; cause?: { code?: unknown } };
  // Node reports a refused connection to several addresses by its code alone, and node-redis a timeout by its class.
  const words = String(message || code || error.constructor?.name);
  // `fetch` says only that it failed.
  return typeof cause?.code === "string" && !words.includes(cause.code) ? `${words}: ${cause.code}` : words;
}

/** What to do, if the message shows that no call through this client can work. */
export function adviceOn(message: string, { follows }: Driver): string | undefined {
  if (/^(MOVED|ASK) /.test(message) && follows !== "cluster") {
    return "the server is a node of a cluster, and the client is not a cluster's: use Cluster of ioredis or createCluster of node-redis";
  }
  if (/\bREADONLY /.test(message) && follows === undefined) {
    return "the server is a read-only replica: connect the client to the primary";
  }
  if (/subscriber mode|PubSub mode|only \(P(\|S)?\)SUBSCRIBE/i.test(message)) {
    return "the client has subscribed to a channel: give redisStore a connection of its own";
  }
  if (/^CROSSSLOT |same slots allocation group|should belong to the same slot/.test(message)) {
    return 'the keys of one call fell in several cluster slots: take "{}" out of the client\'s keyPrefix';
  }
  return undefined;
}
