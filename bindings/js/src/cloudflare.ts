export { LimiterObject } from "./cloudflare/object.js";
export { type DurableObjectStoreOptions, durableObjectStore } from "./cloudflare/store.js";
