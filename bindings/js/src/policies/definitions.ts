import { LimiterHandle } from "../engine/handle.js";
import { CoreLimiter } from "../engine/limiter.js";
import { Runtime } from "../engine/runtime.js";
import { refuseExtra } from "../input/arguments.js";
import { definitionText } from "../input/definition.js";
import { checkOptions, refuseUnknown } from "../input/options.js";
import { readClock } from "../time/clock.js";
import type { Clock } from "../types/clock.js";
import type { DefinitionData } from "../types/definition.js";
import type { Limiter } from "../types/limiter.js";

/** Builds the limiter that a definition describes. A mistake is named with its path. */
export function fromDefinition(data: DefinitionData, options: { clock?: Clock | undefined } = {}): Limiter {
  refuseExtra(arguments, 2, "fromDefinition(data, { clock })");
  checkOptions(options);
  refuseUnknown(options, ["clock"]);
  const text = definitionText(data);
  const runtime = Runtime.of(readClock(options.clock));
  return new CoreLimiter(new LimiterHandle(runtime, (engine) => engine.fromDefinition(text)));
}
