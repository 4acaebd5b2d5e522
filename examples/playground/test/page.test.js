import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, afterEach, before, beforeEach, test } from "node:test";
import { launchChromium } from "../../../host-tests/runtimes/support/chromium.js";
import published from "../../../host-tests/scenarios/fixtures/traces.json" with { type: "json" };
import { runProgram } from "./run-program.js";

let server, url, browser, page, errors;

before(async () => {
  server = spawn(process.execPath, [`${import.meta.dirname}/../serve.ts`], { stdio: ["ignore", "pipe", "inherit"] });
  const [output] = await Promise.race([once(server.stdout, "data"), once(server, "exit")]);
  url = String(output).match(/http:\/\/127\.0\.0\.1:\d+\//)[0];
  browser = await launchChromium();
});

after(async () => {
  server.kill();
  await browser?.close();
});

beforeEach(async () => {
  errors = [];
  page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"] });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt(3_600_000);
  await page.goto(url);
});

afterEach(async () => {
  await page.close();
  assert.deepEqual(errors, []);
});

// Playwright's own click waits for animation frames, and these tests hold the page's clock.
const press = (name) => page.getByRole("button", { name, exact: true }).click({ force: true });
const choose = (name) => page.getByRole("radio", { name }).click({ force: true });
const text = (selector) => page.textContent(selector);
const number = (shown) => Number.parseFloat(shown.replaceAll(",", ""));

async function set(fields) {
  for (const [field, value] of Object.entries(fields)) await page.fill(`#${field}`, value);
  await page.clock.runFor(300);
}

/** The number that each policy's row shows at a selector. */
async function figures(selector) {
  const shown = await page.$$eval(
    "[data-policy]",
    (rows, selector) => rows.map((row) => [row.dataset.policy, row.querySelector(selector).textContent]),
    selector,
  );
  return Object.fromEntries(shown.map(([policy, text]) => [policy, number(text)]));
}

test("it shows the published counts and rates of the four traces", async () => {
  for (const { name, events } of published.traces) {
    await choose(name);
    const each = (read) => Object.fromEntries(published.limiters.map((row) => [row.policy, read(row.admitted[name])]));
    assert.equal(number(await text(".total b")), events);
    assert.deepEqual(await figures(".rate small"), each(Number));
    assert.deepEqual(
      await figures(".rate b"),
      each((admitted) => Number(((100 * admitted) / events).toFixed(2))),
    );
    assert.ok((await figures(".burst b")).slidingLog <= 100);
  }
});

test("at a boundary the fixed window passes twice the limit, and the log once", async () => {
  for (const [limit, period] of [
    [100, "1s"],
    [7, "250ms"],
    [1, "1m"],
    [10_000, "10ms"],
  ]) {
    await set({ limit: String(limit), period });
    const worst = await figures(".burst b");
    assert.deepEqual([worst.fixedWindow, worst.slidingLog], [2 * limit, limit]);
  }
});

test("step, play, pause and seek move every policy together", async () => {
  const atEnd = await figures(".rate small");
  await press("Rewind");
  assert.deepEqual(new Set(Object.values(await figures(".rate small"))), new Set([0]));
  for (let step = 0; step < 10; step++) await press("Step");
  assert.equal(await text("#clock"), "1.000 s");
  assert.deepEqual(new Set(Object.values(await figures(".rate small"))), new Set([100]));

  await press("Play");
  await page.clock.runFor(500);
  await press("Pause");
  const paused = await text("#clock");
  assert.ok(number(paused) > 1.4 && number(paused) <= 1.5, paused);
  await page.clock.runFor(500);
  assert.equal(await text("#clock"), paused);
  const { fixedWindow, slidingLog } = await figures(".rate small");
  assert.deepEqual([fixedWindow, slidingLog], [200, 100]);
  assert.equal(await text("[data-policy=slidingLog] .name small"), "0 of 100 left");

  await page.fill("#time", "3000");
  assert.equal(await text(".total b"), "300");
  // A new simulation, so that the rest is decided frame by frame.
  await set({ seed: "54" });
  await page.selectOption("#speed", "10");
  await press("Play");
  await page.clock.runFor(500);
  assert.deepEqual([await text("#clock"), await text("#play")], ["6.000 s", "Play"]);
  assert.deepEqual(await figures(".rate small"), atEnd);
});

test("the plots draw the arrivals, admissions and permits up to the time shown", async () => {
  const extent = (path) =>
    page.$eval(`[data-policy=slidingLog] path.${path}`, (drawn) => {
      const { x, y, width, height } = drawn.getBBox();
      return { endMs: Math.round(((x + width) * 6) / 100) * 100, top: y, bottom: y + height };
    });
  await page.fill("#time", "1500");
  assert.equal((await extent("arrived")).endMs, 1200);
  assert.equal((await extent("admitted")).endMs, 1000);
  assert.deepEqual(await extent("remaining"), { endMs: 1500, top: 0, bottom: 100 });
});

test("bytes per key are measured, and only the log's grow with the limit", async () => {
  const measured = async () => {
    await page.locator("[data-policy=dualBucket] .memory b", { hasText: "B" }).waitFor();
    return figures(".memory b");
  };
  await set({ limit: "4" });
  const { slidingLog: smallLog, ...small } = await measured();
  await set({ limit: "16" });
  const { slidingLog: largeLog, ...large } = await measured();
  assert.ok(largeLog > 1.5 * smallLog, `${smallLog}, then ${largeLog}`);
  for (const [policy, bytes] of Object.entries(small)) {
    assert.ok(bytes >= 16 && Math.abs(large[policy] - bytes) <= 3, `${policy}: ${bytes}, then ${large[policy]}`);
  }
  assert.ok(Math.abs(small.dualBucket - 2 * small.tokenBucket) <= 3);
});

test("the burst and the seed change the run, however they are typed", async () => {
  const usual = await figures(".rate small");
  const arrivals = () => page.getAttribute("#arrivals path.arrived", "d");
  const usualArrivals = await arrivals();
  await set({ seed: "1,000", burst: "1" });
  assert.ok((await figures(".rate small")).leakyBucket < usual.leakyBucket / 2);
  assert.notEqual(await arrivals(), usualArrivals);
  for (const period of ["1000", " 1 Second ", "1_000MS"]) {
    await set({ limit: " 100 ", period, burst: "100", seed: "54" });
    assert.equal(await arrivals(), usualArrivals);
    assert.equal(await text("#problems"), "");
    assert.deepEqual(await figures(".rate small"), usual);
  }
});

test("a bad value gets a message that names it, and the last run stays", async () => {
  const usual = await figures(".rate small");
  for (const [field, values] of Object.entries({
    limit: ["0", "-1", "1,5", "2.5", "10001", "<b>x</b>"],
    period: ["soon", "0", "5ms", "10.5ms", "2h", "-1s", "9999999999d"],
    burst: ["0", "lots"],
    seed: ["4294967296", "1e3"],
  })) {
    const good = await page.inputValue(`#${field}`);
    for (const value of [...values, ""]) {
      await set({ [field]: value });
      const message = await text("#problems");
      assert.ok(message.startsWith(`The ${field} must be`) && message.includes(value || "empty"), message);
    }
    assert.equal(await page.getAttribute(`#${field}`, "aria-invalid"), "true");
    assert.deepEqual(await figures(".rate small"), usual);
    await set({ [field]: good });
    assert.equal(await text("#problems"), "");
  }
});

test("the code of each policy runs, with the numbers in the controls", async () => {
  await set({ limit: "7", period: "1.5s", burst: "9" });
  const capacities = { tokenBucket: 9, gcra: 9, leakyBucket: 9, dualBucket: 420 };
  for (const { policy } of published.limiters) {
    await page.click(`[data-policy=${policy}] .plot`, { force: true });
    const code = await text("#code code");
    assert.match(code, new RegExp(`= ${policy}\\(.*per: "${policy === "dualBucket" ? 90 : 1.5}s"`, "s"));
    assert.equal(runProgram(`${code}\nconsole.log(lease.remaining + 1);`), `${capacities[policy] ?? 7}\n`);
  }
  await press("Copy");
  await page.getByText("Copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), await text("#code code"));
});

test("it fits a phone, a tablet and a desktop", async () => {
  for (const width of [320, 390, 720, 1180]) {
    await page.setViewportSize({ width, height: 800 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    assert.ok((await page.locator("#arrivals .plot").boundingBox()).width > 150);
  }
});

/** What every control shows. */
const controls = () =>
  page.evaluate(() => ({
    trace: document.querySelector(".traces input:checked").value,
    policy: document.querySelector("[data-policy]:has(:checked)").dataset.policy,
    code: document.querySelector("#code code").textContent,
    problems: document.querySelector("#problems").textContent,
    ...Object.fromEntries(
      Array.from(document.querySelectorAll(".fields input, select"), ({ id, value }) => [id, value]),
    ),
  }));

async function open(hash) {
  await page.goto("about:blank");
  await page.goto(`${url}#${hash}`);
}

test("a reload and a link keep the settings, and add nothing to the history", async () => {
  const entries = await page.evaluate(() => history.length);
  await choose("bursty");
  await set({ limit: "40", period: "250ms", burst: "7", seed: "9" });
  await choose("GCRA");
  await page.selectOption("#zoom", "3", { force: true });
  await page.selectOption("#speed", "10", { force: true });
  const [chosen, rates] = [await controls(), await figures(".rate b")];
  assert.partialDeepStrictEqual(chosen, { trace: "bursty", limit: "40", seed: "9", policy: "gcra", zoom: "3" });
  // What is being typed is no setting yet.
  await set({ limit: "4o" });
  assert.equal(await page.evaluate(() => history.length), entries);
  const link = await page.evaluate(() => location.href);

  await page.reload();
  assert.deepEqual([await controls(), await figures(".rate b")], [chosen, rates]);
  await open("");
  assert.equal((await controls()).limit, "100");
  // Pasted into a tab that has the page, a link loads nothing.
  await page.goto(link);
  await page.locator(".traces input[value=bursty]:checked").waitFor({ state: "attached" });
  assert.deepEqual([await controls(), await figures(".rate b")], [chosen, rates]);
});

test("what is wrong in the address takes its default, and the rest is kept", async () => {
  const defaults = await controls();
  const markup = encodeURIComponent('"><img src=x onerror=alert(1)>');
  const names = ["trace", "limit", "period", "burst", "seed", "policy", "speed", "zoom"];
  for (const value of [markup, "-1", "1e99", "99999999999999999999999y", "%E0%A4%A", "__proto__", "9".repeat(50_000)]) {
    await open(names.map((name) => `${name}=${value}`).join("&"));
    assert.deepEqual(await controls(), defaults, value.slice(0, 40));
    assert.equal(await page.locator("img").count(), 0);
  }
  await open("&=&Limit=+25+&period=0&TRACE=Steady&burst");
  assert.partialDeepStrictEqual(await controls(), { limit: "25", period: "1s", trace: "steady", burst: "100" });
});
