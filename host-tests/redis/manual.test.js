import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { after, test } from "node:test";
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
