import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { distributed, tokenBucket } from "paceline";
import { redisStore } from "paceline/redis";
import { run } from "../runtimes/support/tools.js";
import { startValkey } from "./support/valkey.js";

const valkey = await startValkey();
after(() => valkey.stop());
const client = await valkey.connect();

for (const [page, name] of [
  ["shared.md", "model"],
  ["redis.md", "api"],
]) {
  test(`the sample in ${page} runs`, async () => {
    const text = await readFile(new URL(`../../docs/${page}`, import.meta.url), "utf8");
    const [, code] = text.match(/```js\n(.*?)```/s);
    const env = { ...process.env, REDIS_URL: valkey.url };
    await run(process.execPath, ["--input-type=module", "--eval", code], { cwd: import.meta.dirname, env });
    assert.ok((await client.keys(`paceline:v2:{${name}}:user:digest:*`)).length > 0);
  });
}

test("the command that redis-format.md shows for other hosts shares a limit", async () => {
  await client.flushall();
  const text = await readFile(new URL("../../docs/reference/redis-format.md", import.meta.url), "utf8");
  const [, command, shown] = text.match(/```sh\nvalkey-cli (.*?)```\s+It gets `(.*?)`/s);
  const cwd = fileURLToPath(new URL(".", import.meta.resolve("paceline/paceline.lua")));
  const { stdout } = await run("bash", ["-c", `valkey-cli -h ${valkey.host} -p ${valkey.port} ${command}`], { cwd });
  assert.equal(stdout.trim().replace(/^\[\d+,\[\d+/, "[TIME,[GRANT"), shown);
  const limiter = tokenBucket({ limit: 5, per: "1m", by: "user" });
  const shared = distributed(limiter, { store: redisStore(client), name: "api", timeout: "1m" });
  const [digest] = await shared.keys();
  assert.ok(command.includes(`:user:${digest}'`));
  assert.equal((await shared.attempt({ key: "u1", cost: 5 })).reason, "limited");
});
