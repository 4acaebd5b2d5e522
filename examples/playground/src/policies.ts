import {
  type Clock,
  dualBucket,
  fixedWindow,
  gcra,
  type Limiter,
  leakyBucket,
  slidingCounter,
  slidingLog,
  tokenBucket,
} from "paceline";
import { formatDuration, type Settings } from "./settings.ts";

export interface Policy {
  /** The factory's name. */
  readonly id: string;
  readonly title: string;
  readonly summary: string;
  build(settings: Settings, clock: Clock): Limiter;
  /** A program that builds the same limiter. */
  code(settings: Settings): string;
}

function policy<Options extends object>(
  id: string,
  factory: (options: NoInfer<Options>) => Limiter,
  options: (settings: Settings) => Options,
  title: string,
  summary: string,
): Policy {
  const keyed = (settings: Settings) => ({ ...options(settings), by: "user" });
  return {
    id,
    title,
    summary,
    build: (settings, clock) => factory({ ...keyed(settings), clock }),
    code: (settings) => program(id, keyed(settings)),
  };
}

function program(factory: string, options: object): string {
  const lines = Object.entries(options).map(([name, value]) => `  ${name}: ${JSON.stringify(value)},`);
  return `import { ${factory} } from "paceline";

const limiter = ${factory}({
${lines.join("\n")}
});

const key = "user-1";
const lease = limiter.attempt({ key });
if (!lease.granted) {
  console.log(lease.retryAfterMs);
}`;
}

const rate = ({ limit, periodMs }: Settings) => ({ limit, per: formatDuration(periodMs) });
const bucket = (settings: Settings) => ({ ...rate(settings), burst: settings.burst });
/** Providers state their budgets by the minute, so 100 a second becomes 6,000 a minute. */
const budgets = ({ limit, periodMs }: Settings) => ({
  requests: 60 * limit,
  tokens: 60 * limit,
  per: formatDuration(60 * periodMs),
});

export const policies: readonly Policy[] = [
  policy(
    "tokenBucket",
    tokenBucket,
    bucket,
    "Token bucket",
    "Refills continuously and saves up to a burst. The usual first choice.",
  ),
  policy("gcra", gcra, bucket, "GCRA", "The token bucket under its telecom name. It makes the same decisions."),
  policy(
    "leakyBucket",
    leakyBucket,
    bucket,
    "Leaky bucket",
    "A token bucket whose burst is 1 unless you give one. Set the burst to 1 to see even spacing.",
  ),
  policy(
    "fixedWindow",
    fixedWindow,
    rate,
    "Fixed window",
    "One count that resets at each boundary, so twice the limit can pass around one.",
  ),
  policy(
    "slidingLog",
    slidingLog,
    rate,
    "Sliding log",
    "Remembers each grant, and so never passes more than the limit in any period. It pays in memory.",
  ),
  policy(
    "slidingCounter",
    slidingCounter,
    rate,
    "Sliding counter",
    "Estimates the sliding log from two counts, in constant memory.",
  ),
  policy(
    "dualBucket",
    dualBucket,
    budgets,
    "Dual bucket",
    "Budgets for requests and for tokens, charged together. Here it has the same rate over 60 periods, so it saves up 60 times the limit.",
  ),
];
