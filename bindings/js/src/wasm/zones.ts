// The core has no time zone data, and gets its offsets from the platform's.

/** A format is slow to make, and the core asks about one zone many times in a row. */
let last: { zone: string; format: Intl.DateTimeFormat } | undefined;

/** The seconds by which a zone is ahead of UTC at a Unix time, or `undefined` if there is no such zone. */
export function zoneOffset(zone: string, second: number): number | undefined {
  try {
    if (last?.zone !== zone) {
      const options = { timeZone: zone.trim(), timeZoneName: "longOffset", year: "numeric" } as const;
      last = { zone, format: new Intl.DateTimeFormat("en-US", options) };
    }
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([+\u2212-])(\d+):(\d+)(?::(\d+))?/.exec(last.format.format(second * 1000)) ?? [];
    return (sign === "+" ? 1 : -1) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  } catch {
    return undefined;
  }
}
