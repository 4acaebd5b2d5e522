// Serves app.ts on 127.0.0.1, at the port in PORT or else a free one.
//
//     node examples/paid-api/server.ts                          in memory
//     node examples/paid-api/server.ts sqlite:limits.db
//     node examples/paid-api/server.ts redis://127.0.0.1:6379

import { serve } from "@hono/node-server";
import { Redis } from "ioredis";
import type { Store } from "paceline";
import { redisStore } from "paceline/redis";
import { sqliteStore } from "paceline/sqlite";
import { createApp } from "./app.ts";

function storeAt(address: string | undefined): Store | undefined {
  if (address === undefined) return undefined;
  if (address.startsWith("sqlite:")) return sqliteStore(address.slice("sqlite:".length));
  if (/^rediss?:\/\//.test(address)) return redisStore(new Redis(address));
  throw new Error("the store must be sqlite:PATH or redis://HOST:PORT");
}

const { fetch } = createApp({ store: storeAt(process.argv[2]), adminToken: process.env.ADMIN_TOKEN });
serve({ fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 0) }, ({ port }) => {
  console.log(`curl -i -H "x-api-key: demo-free" http://127.0.0.1:${port}/export`);
});
