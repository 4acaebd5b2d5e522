import { offerWaitUntil } from "../time/keep-alive.js";
import { useEdgeBudget } from "../wasm/budget.js";

useEdgeBudget();

// Not a static import, which a bundler that does not know the scheme would refuse.
import("cloudflare:workers").then(({ waitUntil }) => offerWaitUntil(waitUntil)).catch(() => {});
