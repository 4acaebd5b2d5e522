import { badInput, mustBe } from "../errors/bad-input.js";
import { checkOptions, refuseUnknown } from "../input/options.js";
import { toWhole } from "../input/values.js";
import { keyTextsOf } from "../shared/key-texts.js";
import {
  type SharedDefinition,
  type SharedLimit,
  type Store,
  StoreError,
  type StoreOperation,
  type StoreReply,
} from "../shared/store.js";
import { toStoreError } from "../table/errors.js";
import { wasm } from "../wasm/instance.js";
import { type Answer, type ObjectCall, type Success, versionOf } from "./messages.js";
import { type CountReply, fromCountReply, toCount } from "./old-counts.js";
import type { ObjectNamespace, ObjectResponse } from "./platform.js";

export interface DurableObjectStoreOptions {
  /**
   * Over how many objects to spread the keys of a counter, or of a limiter whose members all read the same
   * key; 16 by default. All Workers must agree on it.
   */
  shards?: number | undefined;
  /** Where Cloudflare should create the objects. It moves none that exists. */
  locationHint?: (typeof LOCATION_HINTS)[number] | undefined;
}

const LOCATION_HINTS = [
  "wnam",
  "enam",
  "sam",
  "weur",
  "eeur",
  "apac",
  "apac-ne",
  "apac-se",
  "oc",
  "afr",
  "me",
] as const;
const MAX_SHARDS = 256;
/** A key has one row, of at most 2 MB, and an entry takes about 15 bytes. */
const MAX_ENTRIES = 60_000;

/** A store in the Durable Objects of a binding whose class is `LimiterObject`. Making it does no I/O. */
export function durableObjectStore(namespace: ObjectNamespace, options: DurableObjectStoreOptions = {}): Store {
  if (typeof namespace?.idFromName !== "function") {
    const accepted = 'a Durable Object namespace, named under "durable_objects" in the wrangler configuration';
    throw mustBe("invalid-option", "the binding", accepted, namespace);
  }
  checkOptions(options);
  refuseUnknown(options, ["shards", "locationHint"]);
  const { shards: givenShards = 16, locationHint } = options as DurableObjectStoreOptions;
  const shards = toWhole(givenShards, "invalid-option", '"shards"', 1, MAX_SHARDS);
  if (locationHint !== undefined && !LOCATION_HINTS.includes(locationHint)) {
    throw mustBe("invalid-option", '"locationHint"', `one of ${LOCATION_HINTS.join(", ")}`, locationHint);
  }
  const placement = locationHint && { locationHint };
  const shardOf = (key: string) => wasm().shardOfKey(key, shards);

  async function send<Reply>(object: string, call: ObjectCall): Promise<Success<Reply>> {
    // A stub belongs to the request that made it, so none is kept.
    const stub = namespace.get(namespace.idFromName(object) as never, placement as never);
    const body = JSON.stringify({ version: versionOf(call), ...call });
    try {
      return await readAnswer(await stub.fetch("https://paceline.invalid/", { method: "POST", body }));
    } catch (cause) {
      if ((cause as { overloaded?: unknown } | undefined)?.overloaded !== true) throw cause;
      throw new StoreError("store-overloaded", "the Durable Object is overloaded", { cause });
    }
  }

  async function run(definition: SharedDefinition, given: StoreOperation): Promise<StoreReply> {
    const { name, limits, isSplitByKey } = definition;
    const texts = keyTextsOf(given) ?? [];
    const keys = "keys" in given ? given.keys?.map((key, at) => texts[at] ?? key) : undefined;
    const readableKeys = texts.every((text) => text === null);
    const counter = limits.find(({ isCounter }) => isCounter);
    async function ask(shard: number, operation: StoreOperation): Promise<Success<StoreReply>> {
      const call = { limits, operation, readableKeys, count: counter && toCount(counter, operation) };
      const answer = await send<StoreReply>(`${counter ? "counter" : "limiter"}/${shard}/${name}`, call);
      if (call.count === undefined || !("counted" in answer.reply)) return answer;
      return { reply: fromCountReply(call.count, answer.reply as CountReply) };
    }
    const operation = (keys === undefined ? given : { ...given, keys }) as StoreOperation;
    if (!isSplitByKey) return (await ask(0, operation)).reply;
    if (keys === undefined) return askAll(shards, ask, operation);
    const shard = shardOf(keys.find((key) => key !== null) ?? "");
    if (operation.type !== "sync" || operation.pauseMs === 0 || operation.pausesKeys) {
      return (await ask(shard, operation)).reply;
    }
    const pause = askAll(shards, ask, { type: "pause", ms: operation.pauseMs });
    return (await Promise.all([ask(shard, { ...operation, pauseMs: 0 }), pause]))[0].reply;
  }

  return { shards, check: ({ limits }) => checkSize(limits), run };
}

/** Each shard has its own copy of the whole name's pause, so that a decision takes one call. */
async function askAll(
  shards: number,
  ask: (shard: number, operation: StoreOperation) => Promise<Success<StoreReply>>,
  operation: StoreOperation,
): Promise<StoreReply> {
  const results = await Promise.allSettled(Array.from({ length: shards }, (_, shard) => ask(shard, operation)));
  const answers = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  const resumptions = results.map(async (result, shard) => {
    if (result.status === "fulfilled") return;
    if (result.reason?.code !== "unknown-member" || !answers.some(({ wasKnown }) => wasKnown)) throw result.reason;
    // This definition has decided on other shards only, so all that its reset has to do here is end the pause.
    if (operation.type === "reset") await ask(shard, { type: "resume" });
  });
  await Promise.all(resumptions);
  const replies = answers.map(({ reply }) => reply);
  if (operation.type === "overrides") return { overrides: replies.flatMap(({ overrides = [] }) => overrides) };
  return { keys: [...new Set(replies.flatMap(({ keys = [] }) => keys))] };
}

async function readAnswer<Reply>(response: ObjectResponse): Promise<Success<Reply>> {
  const text = await response.text();
  if (!/^\{"(reply|error)":\{/.test(text)) {
    const code = response.status >= 500 ? "store-failed" : "store-unusable";
    throw new StoreError(code, `the Durable Object is no LimiterObject (it gave status ${response.status})`);
  }
  const answer = JSON.parse(text) as Answer<Reply>;
  if ("error" in answer) throw toStoreError(answer.error);
  return answer;
}

function checkSize(limits: readonly SharedLimit[]): void {
  const totals = new Map<string | undefined, number>();
  for (const { policy, options } of limits) {
    const { limit, per = 0, segments = Infinity, expireAfter, by } = options;
    if (policy !== "slidingLog" && policy !== "segmentedWindow" && policy !== "concurrency") continue;
    // An object's clock counts milliseconds, and the charges of one share an entry unless they are held.
    const entries = expireAfter === undefined ? Math.min(limit, segments, per) : limit;
    const total = (totals.get(by) ?? 0) + entries;
    totals.set(by, total);
    if (entries <= MAX_ENTRIES && total <= 2 * MAX_ENTRIES) continue;
    const advice = policy === "slidingLog" ? "use segmentedWindow" : `lower "${per === 0 ? "limit" : "segments"}"`;
    const need = entries > MAX_ENTRIES ? `this ${policy} may need ${entries}` : `this chain may need ${total}`;
    throw badInput(
      "invalid-option",
      `a Durable Object keeps at most ${MAX_ENTRIES} entries for a key of one member, and twice that for a key of all; ${need}; ${advice}`,
    );
  }
}
