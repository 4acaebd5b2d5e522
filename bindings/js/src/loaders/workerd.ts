import { offerWaitUntil } from "../time/keep-alive.js";

// Not a static import, which a bundler that does not know the scheme would refuse.
import("cloudflare:workers").then(({ waitUntil }) => offerWaitUntil(waitUntil)).catch(() => {});
