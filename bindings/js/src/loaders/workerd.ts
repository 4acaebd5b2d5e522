// Workers may not compile bytes. There, importing the file gives the compiled module.

import module from "../../wasm/paceline_bg.wasm";
import { offerWaitUntil } from "../time/keep-alive.js";
import { offerModule } from "../wasm/instance.js";

offerModule(() => module);

// Not a static import, which a bundler that does not know the scheme would refuse.
import("cloudflare:workers").then(({ waitUntil }) => offerWaitUntil(waitUntil)).catch(() => {});
