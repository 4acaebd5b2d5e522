import { badInput, mustBe } from "../errors/bad-input.js";
import { checkOptions, refuseUnknown } from "../input/options.js";
import { toWhole } from "../input/values.js";
import { shardOf } from "../shared/shards.js";
import {
  type SharedDefinition,
  type SharedLimit,
  type Store,
  StoreError,
  type StoreOperation,
  type StoreReply,
} from "../shared/store.js";
import { type Answer, MESSAGE_VERSION, type ObjectCall } from "./messages.js";
import type { ObjectNamespace, ObjectResponse } from "./platform.js";

export interface DurableObjectStoreOptions {
  /**
   * Over how many objects to spread the keys of a counter, or of a limiter whose members all read the same
   * key; 16 by default. All Workers must agree on it.
   */
  shards?: number | undefined;
}

const MAX_SHARDS = 256;
/** A record is one row, of at most 2 MB, and an entry takes up to 27 bytes. */
const MAX_ENTRIES = 60_000;

/** A store in the Durable Objects of a binding whose class is `LimiterObject`. Making it does no I/O. */
export function durableObjectStore(namespace: ObjectNamespace, options: DurableObjectStoreOptions = {}): Store {
  if (typeof namespace?.idFromName !== "function") {
    const accepted = 'a Durable Object namespace, named under "durable_objects" in the wrangler configuration';
    throw mustBe("invalid-option", "the binding", accepted, namespace);
  }
  checkOptions(options);
  refuseUnknown(options, ["shards"]);
  const { shards: givenShards = 16 } = options;
  const shards = toWhole(givenShards, "invalid-option", '"shards"', 1, MAX_SHARDS);

  async function send<Reply>(object: string, call: ObjectCall): Promise<Reply> {
    // A stub belongs to the request that made it, so none is kept.
    const stub = namespace.get(namespace.idFromName(object) as never);
    const body = JSON.stringify({ version: MESSAGE_VERSION, ...call });
    return readReply(await stub.fetch("https://paceline.invalid/", { method: "POST", body }));
  }

  async function run(definition: SharedDefinition, operation: StoreOperation): Promise<StoreReply> {
    const { name, limits, isSplitByKey } = definition;
    const ask = (shard: number) => send<StoreReply>(`limiter/${shard}/${name}`, { limits, operation });
    if (!isSplitByKey) return ask(0);
    if (operation.type === "sync" && operation.pauseMs > 0 && !operation.pausesKeys) {
      const pause = run(definition, { type: "pause", ms: operation.pauseMs });
      return (await Promise.all([run(definition, { ...operation, pauseMs: 0 }), pause]))[0];
    }
    if ("keys" in operation) return ask(shardOf(operation.keys.find((key) => key !== null) ?? "", shards));
    // Each shard has its own copy of the whole name's pause, so that a decision takes one call.
    const replies = await Promise.all(Array.from({ length: shards }, (_, shard) => ask(shard)));
    return { keys: [...new Set(replies.flatMap(({ keys = [] }) => keys))] };
  }

  return {
    check: ({ limits }) => limits.forEach(checkSize),
    run,
    count: (name, count) => send(`counter/${shardOf(count.key, shards)}/${name}`, { count }),
  };
}

async function readReply<Reply>(response: ObjectResponse): Promise<Reply> {
  const text = await response.text();
  if (!/^\{"(reply|error)":\{/.test(text)) {
    throw new StoreError("store-failed", `the Durable Object is no LimiterObject (it gave status ${response.status})`);
  }
  const answer = JSON.parse(text) as Answer<Reply>;
  if ("error" in answer) throw new StoreError(answer.error.code, answer.error.message);
  return answer.reply;
}

function checkSize({ policy, options }: SharedLimit): void {
  const { limit, per = 0, segments = Infinity, expireAfter } = options;
  if (policy !== "slidingLog" && policy !== "segmentedWindow" && policy !== "concurrency") return;
  // An object's clock counts milliseconds, and the charges of one share an entry unless they are held.
  const entries = expireAfter === undefined ? Math.min(limit, segments, per) : limit;
  if (entries <= MAX_ENTRIES) return;
  const advice = policy === "slidingLog" ? "use segmentedWindow" : `lower "${per === 0 ? "limit" : "segments"}"`;
  throw badInput(
    "invalid-option",
    `a Durable Object keeps at most ${MAX_ENTRIES} entries for a key, and this ${policy} may need ${entries}; ${advice}`,
  );
}
