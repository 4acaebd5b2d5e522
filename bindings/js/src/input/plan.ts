// A plan reaches the core as a small number. Its caller may have changed the object, or made a new one, since the last
// request, so it is known by its content: each field is one step in a trie, and a known plan costs no allocation.

import { badInput, describe, mustBe, wrongType } from "../errors/bad-input.js";
import { NONE } from "../wasm/frame.js";
import { wasm } from "../wasm/instance.js";
import { clipped, isPlain, MAX_TEXT, type OptionTriple, refuseRepeats } from "./options.js";

/** When either is reached, all are forgotten, and those still in use are read again. */
const MOST_PLANS = 8192;
const MOST_STEPS = 4 * MOST_PLANS;
/** Five for each member of the longest chain. */
const MOST_FIELDS = 5 * 256;
/** Past this many, a map finds the next step sooner than a list. */
const MOST_LISTED = 6;

/** One field of a plan, and so the plan that has it and those before it. The caller can no longer change it. */
class Step {
  /** What the core knows the plan by, while it does. */
  code = NONE;
  first: Step | undefined = undefined;
  sibling: Step | undefined = undefined;
  byValue: Map<unknown, Step> | undefined = undefined;
  branches = 0;
  readonly before: Step | undefined;
  readonly member: string;
  /** Empty for a bare value. */
  readonly field: string;
  readonly value: unknown;

  constructor(before: Step | undefined, member: string, field: string, value: unknown) {
    this.before = before;
    this.member = member;
    this.field = field;
    this.value = value;
  }
}

export type CheckedPlan = Step | undefined;

const EMPTY = new Step(undefined, "", "", undefined);
let steps = 0;
/** By their codes. */
const known: Step[] = [];

/** Reads each field once. What the names and numbers mean is for the core to check. */
export function checkPlan(plan: unknown): CheckedPlan {
  if (typeof plan !== "object" || plan === null) return withoutFields(plan);
  let step = EMPTY;
  for (const member in plan) {
    const value: unknown = plan[member as keyof object];
    if (typeof value === "number") step = afterNumber(step, member, "", value);
    else if (typeof value === "object" && value !== null) step = afterMember(step, member, value);
    else step = afterOther(step, member, "", value);
  }
  return step === EMPTY ? withoutFields(plan) : step;
}

function afterMember(from: Step, member: string, numbers: object): Step {
  let step = from;
  for (const field in numbers) {
    const value: unknown = numbers[field as keyof object];
    step = typeof value === "number" ? afterNumber(step, member, field, value) : afterOther(step, member, field, value);
  }
  if (step !== from || isPlain(numbers)) return step;
  throw mustBe("invalid-request", `the plan's ${describe(member)}`, "a limit, or an object such as { limit }", numbers);
}

// These two are alike, and apart so that each comparison sees values of one type.
function afterNumber(from: Step, member: string, field: string, value: number): Step {
  for (let step = from.byValue === undefined ? from.first : from.byValue.get(value); step; step = step.sibling) {
    if (typeof step.value === "number" && step.value === value && step.member === member && step.field === field)
      return step;
  }
  return addStep(from, member, field, value);
}

function afterOther(from: Step, member: string, field: string, value: unknown): Step {
  if (value === undefined) return from;
  for (let step = from.byValue === undefined ? from.first : from.byValue.get(value); step; step = step.sibling) {
    if (step.value === value && step.member === member && step.field === field) return step;
  }
  return addStep(from, member, field, value);
}

function withoutFields(plan: unknown): undefined {
  if (plan === undefined || plan === null || isPlain(plan)) return undefined;
  throw wrongType("invalid-request", "the plan", "an object of numbers by member name, such as { rate: 100 }", plan);
}

function addStep(from: Step, member: string, field: string, value: unknown): Step {
  const step = new Step(from, member, field, value);
  const isText = typeof value === "string" && value.length <= MAX_TEXT;
  if (!isText && typeof value !== "bigint" && !Number.isFinite(value)) {
    throw mustBe("invalid-request", `the plan's ${describe(nameOf(step))}`, "a number or text", value);
  }
  // Long text counts as several.
  steps += 1 + ((member.length + field.length + (isText ? value.length : 0)) >> 6);
  if (steps > MOST_STEPS) forgetAll();
  if (++from.branches > MOST_LISTED && from.byValue === undefined) {
    const listed: Step[] = [];
    for (let each = from.first; each; each = each.sibling) listed.push(each);
    from.byValue = new Map();
    for (const each of listed) link(from, each);
  }
  link(from, step);
  return step;
}

function link(from: Step, step: Step): void {
  step.sibling = from.byValue === undefined ? from.first : from.byValue.get(step.value);
  if (from.byValue === undefined) from.first = step;
  else from.byValue.set(step.value, step);
}

function forgetAll(): void {
  for (const step of known.splice(0)) step.code = NONE;
  wasm().forgetPlans();
  // Waiters keep their plans, which must not keep the rest of the trie.
  for (const left = [EMPTY]; left.length > 0; ) {
    const step = left.pop() as Step;
    for (const head of step.byValue?.values() ?? [step.first]) {
      for (let each = head; each; each = each.sibling) left.push(each);
    }
    step.first = step.sibling = step.byValue = undefined;
    step.branches = 0;
  }
  steps = 0;
}

const nameOf = ({ member, field }: Step): string => (field === "" ? member : `${member}.${field}`);

/** The number that stands for a plan. It is good until any caller's code runs, so get it just before the call. */
export function planCode(plan: CheckedPlan): number {
  if (plan === undefined) return NONE;
  return plan.code === NONE ? register(plan) : plan.code;
}

function register(plan: Step): number {
  const triples: OptionTriple[] = [];
  for (let step = plan; step.before !== undefined; step = step.before) {
    triples.push([clipped(nameOf(step)), typeof step.value, String(step.value)]);
  }
  if (triples.length > MOST_FIELDS) throw badInput("invalid-request", `a plan has at most ${MOST_FIELDS} numbers`);
  refuseRepeats(triples, "invalid-request");
  if (known.length === MOST_PLANS) forgetAll();
  plan.code = wasm().keepPlan(triples.reverse());
  if (plan.code === NONE) {
    forgetAll();
    return register(plan);
  }
  known.push(plan);
  return plan.code;
}
