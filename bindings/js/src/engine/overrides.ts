import type { Override, Plan } from "../types/plan.js";
import { unescapeKey } from "../wasm/key-escapes.js";

/** As `rust/plans.rs` lists one. A field has a dotted name. */
export type ListedOverride = [
  key: string | null,
  by: string | null,
  expiresInMs: number | null,
  ...fields: [name: string, value: string | number][],
];

export function readOverride([key, by, expiresInMs, ...fields]: ListedOverride): Override {
  const members = new Map<string, unknown>();
  for (const [name, value] of fields) {
    const [, member = name, field] = /^(.*)\.(limit|per|burst|timeZone|startDay)$/s.exec(name) ?? [];
    members.set(member, field === undefined ? value : { ...(members.get(member) as object), [field]: value });
  }
  return {
    key: key === null ? undefined : unescapeKey(key),
    by: by ?? undefined,
    plan: Object.fromEntries(members) as Plan,
    expiresInMs: expiresInMs ?? undefined,
  };
}
