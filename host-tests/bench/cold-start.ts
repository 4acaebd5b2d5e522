// From import to the first keyed decision, each time in a new process, beside importing bottleneck.

import { execFileSync } from "node:child_process";
import { median, reportSpeed } from "./harness.ts";

const OURS = '(await import("paceline")).tokenBucket({ limit: 5, per: "1s", by: "user" }).attempt({ key: "ann" })';
const PEER = 'await import("bottleneck")';

function nanosOf(work: string): number {
  const program = `const start = performance.now(); ${work}; const end = performance.now(); console.log(end - start)`;
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", program], { cwd: import.meta.dirname });
  return 1e6 * Number(output);
}

const rounds = Array.from({ length: 31 }, () => ({ ours: nanosOf(OURS), peer: nanosOf(PEER) }));
const [ours, peer] = [median(rounds.map(({ ours }) => ours)), median(rounds.map(({ peer }) => peer))];
reportSpeed("import to first keyed decision", ours, "importing bottleneck", peer, 1);
