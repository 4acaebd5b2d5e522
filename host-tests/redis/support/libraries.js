// Each client library, in each of its forms. A form takes its servers, and resolves to `{ client, close }`.

import { Redis as Upstash } from "@upstash/redis";
import * as ioredis6 from "ioredis";
import * as ioredis5 from "ioredis5";
import * as redis6 from "redis";
import * as redis4 from "redis4";
import * as redis5 from "redis5";

const address = ({ host, port }) => ({ host, port });
const ignore = () => {};

function io(client) {
  return { client: client.on("error", ignore), close: () => client.disconnect() };
}

async function node(client, view = () => client) {
  await client.on("error", ignore).connect();
  return { client: view(client), close: () => (client.destroy ? client.destroy() : client.disconnect()) };
}

function upstash(options) {
  return ({ front }) => ({
    client: new Upstash({ url: front.url, token: "test", enableTelemetry: false, retry: false, ...options }),
    close: ignore,
  });
}

/** Forms for one server. They take `{ valkey, sentinel, front }`. */
export const single = {};
/** Forms for a cluster. They take `{ cluster }`. */
export const clustered = {};

for (const [name, { Redis, Cluster }] of Object.entries({ "ioredis 5": ioredis5, "ioredis 6": ioredis6 })) {
  const variants = {
    "": {},
    ", keyPrefix": { keyPrefix: "app[*]:" },
    ", auto-pipelining": { enableAutoPipelining: true, keyPrefix: "auto:" },
  };
  for (const [variant, options] of Object.entries(variants)) {
    single[name + variant] = ({ valkey }) => io(new Redis({ ...address(valkey), ...options }));
    clustered[`${name} cluster${variant}`] = ({ cluster }) => io(new Cluster(cluster.nodes.map(address), options));
  }
  single[`${name}, sentinel`] = ({ sentinel }) => io(new Redis({ sentinels: [address(sentinel)], name: "primary" }));
}

const rootNodes = (cluster) => cluster.nodes.map(({ url }) => ({ url }));

single["node-redis 4"] = ({ valkey: { url } }) => node(redis4.createClient({ url }));
single["node-redis 4, legacyMode"] = ({ valkey: { url } }) => node(redis4.createClient({ url, legacyMode: true }));
single["node-redis 4, the v4 of legacyMode"] = ({ valkey: { url } }) =>
  node(redis4.createClient({ url, legacyMode: true }), ({ v4 }) => v4);
clustered["node-redis 4 cluster"] = ({ cluster }) => node(redis4.createCluster({ rootNodes: rootNodes(cluster) }));

for (const [name, redis] of Object.entries({ "node-redis 5": redis5, "node-redis 6": redis6 })) {
  const withBuffers = (client) => client.withTypeMapping({ [redis.RESP_TYPES.BLOB_STRING]: Buffer });
  for (const RESP of [2, 3]) {
    single[`${name}, RESP${RESP}`] = ({ valkey: { url } }) => node(redis.createClient({ url, RESP }));
    clustered[`${name} cluster, RESP${RESP}`] = ({ cluster }) =>
      node(redis.createCluster({ rootNodes: rootNodes(cluster), RESP }));
  }
  single[`${name}, Buffers`] = ({ valkey: { url } }) => node(redis.createClient({ url }), withBuffers);
  single[`${name}, legacy()`] = ({ valkey: { url } }) => node(redis.createClient({ url }), (each) => each.legacy());
  single[`${name}, pool`] = ({ valkey: { url } }) => node(redis.createClientPool({ url }, { maximum: 3 }));
  single[`${name}, sentinel`] = ({ sentinel }) =>
    node(redis.createSentinel({ name: "primary", sentinelRootNodes: [address(sentinel)] }));
  clustered[`${name} cluster, Buffers`] = ({ cluster }) =>
    node(redis.createCluster({ rootNodes: rootNodes(cluster) }), withBuffers);
}
single["node-redis 6, keyPrefix"] = ({ valkey: { url } }) => node(redis6.createClient({ url, keyPrefix: "app[*]:" }));
clustered["node-redis 6 cluster, keyPrefix"] = ({ cluster }) =>
  node(redis6.createCluster({ rootNodes: rootNodes(cluster), keyPrefix: "app[*]:" }));

for (const enableAutoPipelining of [true, false]) {
  for (const responseEncoding of ["base64", false]) {
    for (const automaticDeserialization of [true, false]) {
      const options = { enableAutoPipelining, responseEncoding, automaticDeserialization };
      const chosen = Object.keys(options).filter((name) => options[name]);
      single[["@upstash/redis", ...chosen].join(", ")] = upstash(options);
    }
  }
}

/** Opens a form for one test. */
export async function open(context, form, servers) {
  const { client, close } = await form(servers);
  context.after(close);
  return client;
}
