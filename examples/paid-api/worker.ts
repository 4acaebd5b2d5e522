// Runs app.ts on Cloudflare Workers, with the counts in Durable Objects. Start it with `npx wrangler dev` in this folder.

import { env } from "cloudflare:workers";
import { durableObjectStore } from "paceline/cloudflare";
import { createApp } from "./app.ts";

export { LimiterObject } from "paceline/cloudflare";

declare global {
  namespace Cloudflare {
    interface Env {
      LIMITS: DurableObjectNamespace;
      ADMIN_TOKEN?: string;
    }
  }
}

export default createApp({ store: durableObjectStore(env.LIMITS), adminToken: env.ADMIN_TOKEN });
