// How each client library is told apart, and made to send a script. None is imported: all are optional.

import { badInput, tagOf, wrongType } from "../errors/bad-input.js";

interface IoRedis {
  defineCommand: unknown;
  evalsha(sha: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
  eval(script: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
}

interface NodeRedis {
  evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

interface LegacyNodeRedis {
  evalSha: unknown;
  sendCommand(args: string[], done: (error: unknown, reply?: unknown) => void): void;
}

interface BunRedis {
  readonly bufferedAmount: number;
  send(command: string, args: string[]): Promise<unknown>;
}

interface HttpRedis {
  evalsha(sha: string, keys: string[], args: string[]): Promise<unknown>;
  eval(script: string, keys: string[], args: string[]): Promise<unknown>;
}

/** A client of ioredis, node-redis or Bun, or anything with `eval` and `evalsha` as @upstash/redis has them. */
export type RedisClient = IoRedis | NodeRedis | LegacyNodeRedis | BunRedis | HttpRedis;

type Send = (command: "EVALSHA" | "EVAL", script: string, keys: string[], args: string[]) => Promise<unknown>;

export interface Driver {
  readonly send: Send;
  readonly hasSocket: boolean;
  /** What it finds its server by. With `"cluster"` or `"failover"` it moves to a new primary by itself. */
  readonly follows?: "cluster" | "failover" | undefined;
}

const field = (object: unknown, name: string): unknown => Reflect.get(Object(object), name);
const has = (object: unknown, method: string): boolean => typeof field(object, method) === "function";
const option = (client: unknown, name: string): unknown => field(field(client, "options"), name);
const refusal = (what: string, advice: string): Error => badInput("invalid-option", `the client is ${what}; ${advice}`);
const replica = (option: string): Error =>
  refusal(`set up for a read-only replica, by ${option}`, "deciding writes, so give a client of the primary");

export function driverOf(client: RedisClient): Driver {
  if (field(client, "isPipeline") === true || (has(client, "exec") && !has(client, "multi"))) {
    throw refusal("a pipeline or a transaction, which sends nothing until exec()", "give the client that made it");
  }
  if (has(client, "defineCommand")) return ioredis(client as IoRedis);
  if (has(client, "evalSha")) return nodeRedis(client as NodeRedis);
  if (has(client, "send") && tagOf(client) === "RedisClient") {
    const send: Send = (command, ...rest) => (client as BunRedis).send(command, argumentsOf(...rest));
    return { send, hasSocket: true };
  }
  if (has(client, "send_command")) throw refusal("of node-redis 3 or earlier", "upgrade to node-redis 4 or later");
  if (has(client, "evalsha") && has(client, "eval")) {
    const send: Send = (command, ...rest) => (client as HttpRedis)[command === "EVAL" ? "eval" : "evalsha"](...rest);
    return { send, hasSocket: false };
  }
  throw wrongType("invalid-option", "the client", "one of ioredis, node-redis, Bun or @upstash/redis", client);
}

function argumentsOf(script: string, keys: string[], args: string[]): string[] {
  return [script, String(keys.length), ...keys, ...args];
}

interface IoPipeline {
  call(command: string, args: string[]): IoPipeline;
  exec(): Promise<[[error: Error | null, reply: unknown]]>;
}

function ioredis(client: IoRedis): Driver {
  if (option(client, "readOnly") === true) throw replica("readOnly");
  if (option(client, "sentinels") && option(client, "role") === "slave") throw replica("role");
  const isCluster = field(client, "isCluster") === true;
  // Automatic pipelines mix slots, and version 5 follows no redirect for a part of one. So each call gets its own.
  if (isCluster && option(client, "enableAutoPipelining")) {
    const send: Send = async (command, ...rest) => {
      const pipeline = (client as unknown as { pipeline(): IoPipeline }).pipeline();
      const [[error, reply]] = await pipeline.call(command.toLowerCase(), argumentsOf(...rest)).exec();
      if (error) throw error;
      return reply;
    };
    return { send, hasSocket: true, follows: "cluster" };
  }
  const failsOver = option(client, "sentinels") || option(client, "reconnectOnError");
  return {
    send: (command, script, keys, args) =>
      client[command === "EVAL" ? "eval" : "evalsha"](script, keys.length, ...keys, ...args),
    hasSocket: true,
    follows: isCluster ? "cluster" : failsOver ? "failover" : undefined,
  };
}

function nodeRedis(client: NodeRedis): Driver {
  if (option(client, "readonly") === true) throw replica("readonly");
  if (has(client, "getSlotMaster") && has(client, "commandsExecutor")) {
    return { send: version4Cluster(client as unknown as Version4Cluster), hasSocket: true, follows: "cluster" };
  }
  // Version 4's `legacyMode`, and what `legacy()` makes in later ones, take callbacks.
  if (option(client, "legacyMode") || isLegacyView(client)) {
    const send: Send = (command, ...rest) =>
      new Promise((resolve, reject) => {
        const done = (error: unknown, reply?: unknown): void => (error ? reject(error) : resolve(reply));
        (client as unknown as LegacyNodeRedis).sendCommand([command, ...argumentsOf(...rest)], done);
      });
    return { send, hasSocket: true };
  }
  return {
    // Unlike `sendCommand`, these apply the client's `keyPrefix`.
    send: (command, script, keys, args) =>
      client[command === "EVAL" ? "eval" : "evalSha"](script, { keys, arguments: args }),
    hasSocket: true,
    follows: has(client, "getSlotMaster") ? "cluster" : has(client, "getSentinelNode") ? "failover" : undefined,
  };
}

/** Only what `legacy()` makes has commands of its own and yet inherits `sendCommand`. */
function isLegacyView(client: object): boolean {
  return Object.hasOwn(client, "EVALSHA") && has(Object.getPrototypeOf(client), "sendCommand") && !has(client, "on");
}

interface Version4Cluster {
  sendCommand(firstKey: string | undefined, isReadOnly: boolean, args: string[]): Promise<unknown>;
  readonly nodeByAddress?: ReadonlyMap<string, unknown>;
  nodeClient(node: unknown): Promise<{ sendCommand(args: string[]): Promise<unknown> }>;
}

const MAX_REDIRECTS = 4;

/**
 * Version 4's `evalSha` looks for the first key in the wrong argument, so the key is given outright. It also lets
 * other commands come between ASKING and its own, and so gives up when several are redirected at once.
 */
function version4Cluster(cluster: Version4Cluster): Send {
  async function follow(error: unknown, command: string[], left: number): Promise<unknown> {
    const [, address = ""] = /^(?:ASK|MOVED) \d+ (\S+)$/.exec(String(field(error, "message"))) ?? [];
    const node = cluster.nodeByAddress?.get(address);
    if (node === undefined || left === 0) throw error;
    const client = await cluster.nodeClient(node);
    return Promise.all([client.sendCommand(["ASKING"]), client.sendCommand(command)]).then(
      ([, reply]) => reply,
      (next: unknown) => follow(next, command, left - 1),
    );
  }
  return (name, script, keys, args) => {
    const command = [name, ...argumentsOf(script, keys, args)];
    return cluster.sendCommand(keys[0], false, command).catch((error) => follow(error, command, MAX_REDIRECTS));
  };
}
