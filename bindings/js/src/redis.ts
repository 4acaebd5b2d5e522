export type { RedisClient } from "./redis/clients.js";
export { type RedisStoreOptions, redisStore } from "./redis/store.js";
