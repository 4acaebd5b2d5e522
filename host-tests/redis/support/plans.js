// The plans, calendars, lock-outs and dry runs that a seeded history draws from.

// Daylight saving at 2 a.m., at midnight and by half an hour; offsets of 45 minutes; and both ends of the day.
const ZONES = [
  "UTC",
  "Europe/Berlin",
  "America/Havana",
  "America/Santiago",
  "Australia/Lord_Howe",
  "Asia/Kathmandu",
  "Pacific/Kiritimati",
  "Pacific/Pago_Pago",
];
const DAY = 86_400_000;
const CALENDAR_PERIODS = { "1d": DAY, "3d": 3 * DAY, "7d": 7 * DAY, "1mo": 30 * DAY, "3 months": 91 * DAY };

function drawCalendar({ pick }, per) {
  return { per, timeZone: pick(ZONES), ...(/mo/.test(per) && { startDay: pick([1, 15, 29, 31]) }) };
}

/** A fixed window that follows a calendar. */
export function onCalendar(random, member) {
  const per = random.pick(["1mo", ...Object.keys(CALENDAR_PERIODS)]);
  const own = random.pick([{ per }, drawCalendar(random, per)]);
  return { ...member, options: { ...member.options, ...own }, per: CALENDAR_PERIODS[per], hasCalendar: true };
}

/** The member, perhaps with a lock-out or on a dry run. */
export function withRefusals({ next }, member) {
  const options = { ...member.options };
  if (options.by && next() < 0.3) options.blockFor = Math.ceil(member.per * next());
  if (next() < 0.2) options.enforce = false;
  return { ...member, options };
}

function drawNumbers(random, { factory, options, per, hasCalendar }) {
  const { next, pick } = random;
  const near = () => pick([Math.ceil(options.limit / 5), options.limit, options.limit + 1, 3 * options.limit]);
  const numbers = { limit: next() < 0.04 ? 0 : near() };
  if (next() < 0.3) return numbers.limit;
  if (next() < 0.3) delete numbers.limit;
  if (/Bucket/.test(factory) && next() < 0.3) numbers.burst = near();
  if (hasCalendar) return { ...numbers, ...drawCalendar(random, pick([options.per, options.per, "1d", "1mo"])) };
  if (options.per && next() < 0.6) numbers.per = Math.ceil(per * pick([0.2, 0.5, 1, 3]));
  return Object.keys(numbers).length > 0 ? numbers : near();
}

/** A plan for at least one of the members. */
export function drawPlan(random, members) {
  const surely = random.pick(members);
  const planned = members.filter((member) => member === surely || random.next() < 0.6);
  return Object.fromEntries(planned.map((member) => [member.options.name, drawNumbers(random, member)]));
}
