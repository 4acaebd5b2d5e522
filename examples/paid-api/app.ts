// An API with free and paid tiers, a monthly quota on each customer's billing day, a login lock-out and a new limit on
// trial. This file is the same wherever the counts are kept. `server.ts` runs it in Node, and `worker.ts` on Workers.

import { type Context, Hono } from "hono";
import { bearerAuth } from "hono/bearer-auth";
import { timingSafeEqual } from "hono/utils/buffer";
import { chain, distributed, fixedWindow, type Limiter, type Store, slidingLog } from "paceline";
import { honoMiddleware } from "paceline/http";

const TIERS = {
  free: { rate: 10, monthly: 1_000 },
  paid: { rate: 600, monthly: 50_000 },
};

// A real service keeps these in a database, with hashes in place of the secrets.
const CUSTOMERS = [
  { id: "ann", apiKey: "demo-free", password: "open sesame", tier: "free", billingDay: 1, timeZone: "UTC" },
  { id: "bob", apiKey: "demo-paid", password: "swordfish", tier: "paid", billingDay: 31, timeZone: "Europe/Berlin" },
] as const;

type Customer = (typeof CUSTOMERS)[number];
type Env = { Variables: { user: Customer } };

function planOf({ tier, billingDay, timeZone }: Customer) {
  return { rate: TIERS[tier].rate, monthly: { limit: TIERS[tier].monthly, startDay: billingDay, timeZone } };
}

/** With no `store`, the counts are in this process's memory. With no `adminToken`, there are no admin routes. */
export function createApp({ store, adminToken }: { store?: Store | undefined; adminToken?: string | undefined }) {
  const share = (name: string, limiter: Limiter) =>
    store === undefined ? limiter : distributed(limiter, { store, name, timeout: "5s" });

  const api = share(
    "api",
    chain([
      slidingLog({ name: "rate", limit: TIERS.free.rate, per: "1m", by: "customer", unit: "requests" }),
      fixedWindow({ name: "monthly", limit: TIERS.free.monthly, per: "1mo", by: "customer", unit: "rows" }),
      // On trial: it refuses nobody, and the log says whom it would have refused.
      slidingLog({ name: "hourly", limit: 20_000, per: "1h", by: "customer", unit: "rows", enforce: false }),
    ]),
  );
  const logins = share("logins", slidingLog({ limit: 5, per: "15m", by: "account", blockFor: "1h" }));

  const throttle = honoMiddleware<Context<Env, string>>({
    headers: { ietf: true },
    onLease(lease, c) {
      if (lease.wouldDeny) console.log(`the hourly limit would have refused ${c.var.user.id}`);
    },
  });
  const app = new Hono<Env>();

  const rowsOf = (c: Context<Env, string>) => Number(c.req.query("rows") ?? 1);
  app.get(
    "/export",
    async (c, next) => {
      const customer = CUSTOMERS.find(({ apiKey }) => apiKey === c.req.header("x-api-key"));
      if (customer === undefined) return c.text("Give your key in X-Api-Key.", 401);
      if (!Number.isSafeInteger(rowsOf(c)) || rowsOf(c) < 1) return c.text('"rows" must be 1 or more.', 400);
      c.set("user", customer);
      return next();
    },
    throttle(api, { key: (c) => c.var.user.id, cost: (c) => ({ rows: rowsOf(c) }), plan: (c) => planOf(c.var.user) }),
    (c) => c.json({ rows: rowsOf(c) }),
  );

  // A guess is charged before the password is checked, and given back if it was right.
  app.post("/login/:id", throttle(logins, { key: (c) => c.req.param("id"), refundWhen: ({ ok }) => ok }), async (c) => {
    const customer = CUSTOMERS.find(({ id }) => id === c.req.param("id"));
    const isRight = customer !== undefined && (await timingSafeEqual(customer.password, await c.req.text()));
    return isRight ? c.json({ apiKey: customer.apiKey }) : c.text("Wrong name or password.", 401);
  });

  if (adminToken) {
    app.use("/admin/*", bearerAuth({ token: adminToken }));
    // Doubles one customer's quota for two days. On a store, it reaches every process.
    app.post("/admin/boost/:id", async (c) => {
      const customer = CUSTOMERS.find(({ id }) => id === c.req.param("id"));
      if (customer === undefined) return c.notFound();
      const plan = { monthly: 2 * TIERS[customer.tier].monthly };
      const isConfirmed = (await api.override(plan, { key: customer.id, expireAfter: "2d" })) !== false;
      return c.body(null, isConfirmed ? 204 : 503);
    });
  }
  return app;
}
