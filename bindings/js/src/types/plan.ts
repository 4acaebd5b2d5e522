import type { Duration } from "./options.js";

/** What a plan can say of one member. Whatever it leaves out is as the limiter defines it. */
export interface PlanNumbers {
  limit?: number | undefined;
  per?: Duration | undefined;
  /** It follows `limit`, unless the limiter states it. */
  burst?: number | undefined;
  timeZone?: string | undefined;
  startDay?: number | undefined;
}

/** A limit, or several numbers. */
export type MemberPlan = number | PlanNumbers;

/** Numbers by each member's name, or else its unit. A limiter with one member also takes them bare. */
export type Plan<Names extends string = string> = string extends Names
  ? Readonly<Record<string, MemberPlan | string | undefined>> | PlanNumbers
  : { readonly [Name in Names]?: MemberPlan | undefined } & Omit<PlanNumbers, Names>;

/**
 * `Given`, if it is a plan for these members. The compiler looks for unknown properties only in a literal, and a plan
 * usually comes from a table, so its own type is checked. An interface passes too, though it has no index signature.
 */
export type PlanFor<Names extends string, Given> = (Given & PlanShape<Names, Given> & object) | PassedOn;

/** Only a type with no known property fits it, such as that of a plan which a wrapper passes on to another limiter. */
type PassedOn = { readonly "~plan"?: never };

type PlanShape<Names extends string, Given> = Given extends readonly unknown[] | PromiseLike<unknown>
  ? never
  : { readonly [Name in keyof Given]: ValueFor<Names, Name, Given[Name]> };

type ValueFor<Names extends string, Name, Value> = string extends Name
  ? MemberPlan | string | undefined
  :
      | (Name extends Names ? NumbersShape<Value> : never)
      | (Name extends keyof PlanNumbers ? PlanNumbers[Name] : never)
      | undefined;

type NumbersShape<Value> = Value extends object
  ? { readonly [Field in keyof Value]: Field extends keyof PlanNumbers ? PlanNumbers[Field] : undefined }
  : number;

/** `Given`, if it is one of the names or is not known until the program runs. */
export type NameFor<Names extends string, Given extends string> = string extends Given
  ? Given
  : Given extends Names
    ? Given
    : Names;

/** Carries the names of a limiter's members, for the compiler alone. */
export interface WithMembers<Names extends string> {
  // Type parameters are erased when limiters are compared, so any limiter can still be assigned to any other.
  "~names"?<Name extends Names>(name: Name): void;
}

export type NamesOf<Member> = Member extends unknown
  ? "~names" extends keyof Member
    ? NonNullable<Member["~names"]> extends (name: infer Name extends string) => void
      ? Name
      : never
    : never
  : never;

/** The options from which a factory's result learns its names. */
export interface Naming<Names extends string> {
  name?: Names | undefined;
  unit?: Names | undefined;
}

/** `Names`, inferred from the arguments alone. It is `NoInfer`, which older compilers lack. */
export type Stated<Names> = [Names][Names extends unknown ? 0 : never];

/** A plan that is kept with a key. */
export interface Override {
  /** `undefined` for members that have no `by`. From a store it is a digest, unless keys are readable. */
  readonly key: string | undefined;
  readonly by: string | undefined;
  readonly plan: Plan;
  /** `undefined` if it lasts until it is cleared. */
  readonly expiresInMs: number | undefined;
}
