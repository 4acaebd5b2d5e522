// Writes the simple policies into the schema of definitions. The other policies' entries are kept by hand.

import { readFileSync, writeFileSync } from "node:fs";
import { SIMPLE_POLICIES, type SimplePolicy } from "../simple-policies.ts";

const FILE = new URL("../../schema/definition.schema.json", import.meta.url);
const COMMON = ["name", "queue", "by", "unit", "keys", "replenish", "blockFor", "enforce"];

const ref = (name: string) => ({ $ref: `#/definitions/${name}` });

/** The descriptions are the first line of the policy's module comment, and its lines "`OPTION`: TEXT". */
function entry({ name, options, rust }: SimplePolicy): object {
  const about = (start: string) => {
    const text = new RegExp(`^//! ${start}(.+)`, "m").exec(rust)?.[1];
    if (text === undefined) throw new Error(`the module comment of ${name} needs a line "//! ${start}…"`);
    return text;
  };
  const own = Object.entries(options).map(([option, value]) => [
    option,
    { description: `${about(`\`${option}\`: `)} Default: ${value}.`, allOf: [ref("count")] },
  ]);
  return {
    description: about(""),
    type: "object",
    additionalProperties: false,
    required: ["limit", "per"],
    properties: {
      $schema: ref("schema"),
      policy: { enum: [name] },
      limit: { description: "The permits in the window.", allOf: [ref("count")] },
      per: { description: "The length of the window.", allOf: [ref("duration")] },
      ...Object.fromEntries([...own, ...COMMON.map((option) => [option, ref(option)])]),
    },
    dependencies: { blockFor: ["by"] },
  };
}

const schema = JSON.parse(readFileSync(FILE, "utf8"));
const { limiter } = schema.definitions;
for (const policy of SIMPLE_POLICIES) {
  const { name, camelName } = policy;
  schema.definitions[camelName] = entry(policy);
  if (limiter.properties.policy.enum.includes(name)) continue;
  limiter.properties.policy.enum.push(name);
  // biome-ignore lint/suspicious/noThenProperty: JSON Schema's keyword
  limiter.allOf.push({ if: { required: ["policy"], properties: { policy: { enum: [name] } } }, then: ref(camelName) });
}
// On one line, so that Biome breaks only the objects that are too long.
writeFileSync(FILE, JSON.stringify(schema));
