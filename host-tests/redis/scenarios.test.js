import { after } from "node:test";
import { redisStore } from "paceline/redis";
import { testSharedScenarios } from "../js/shared-scenarios.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();

testSharedScenarios((clock) => redisStore(client, { clock }));
