// Compiled by `make lint`, and never run: `redisStore` takes each library's clients without a cast.

import type { Redis as Upstash } from "@upstash/redis";
import type * as ioredis6 from "ioredis";
import type * as ioredis5 from "ioredis5";
import { redisStore } from "paceline/redis";
import * as redis6 from "redis";
import * as redis4 from "redis4";
import * as redis5 from "redis5";

export function stores(other: Upstash | ioredis5.Redis | ioredis5.Cluster | ioredis6.Redis | ioredis6.Cluster) {
  const sentinel = { name: "primary", sentinelRootNodes: [] };
  return [
    redisStore(other),
    redisStore(redis4.createClient()),
    redisStore(redis4.createCluster({ rootNodes: [] })),
    redisStore(redis5.createClient({ RESP: 3 })),
    redisStore(redis5.createClient().legacy()),
    redisStore(redis5.createClientPool()),
    redisStore(redis5.createCluster({ rootNodes: [] })),
    redisStore(redis5.createSentinel(sentinel)),
    redisStore(redis6.createClient().withTypeMapping({ [redis6.RESP_TYPES.BLOB_STRING]: Buffer })),
    redisStore(redis6.createClient().legacy()),
    redisStore(redis6.createClientPool()),
    redisStore(redis6.createCluster({ rootNodes: [] })),
    redisStore(redis6.createSentinel(sentinel)),
  ];
}
