// The npm package as it was released with version 1 of the stored formats.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

const script = fileURLToPath(new URL("../../../scripts/released-npm.sh", import.meta.url));

export const releasedFolder = execFileSync(script, { encoding: "utf8" }).trim();

/** Loads one of its entry points, such as `"paceline/redis"`. */
export const released = createRequire(`${releasedFolder}/`);
