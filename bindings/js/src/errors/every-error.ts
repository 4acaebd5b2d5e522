/** Does every act, even if some throw, and returns what they threw. */
export function attemptAll<Item>(items: Iterable<Item>, act: (item: Item) => unknown): unknown[] {
  const errors: unknown[] = [];
  for (const item of items) {
    try {
      act(item);
    } catch (error) {
      errors.push(error);
    }
  }
  return errors;
}

/** The one error as it is, or several as an `AggregateError`. */
export function joinErrors(errors: readonly unknown[]): unknown {
  if (errors.length === 1) return errors[0];
  return new AggregateError(errors, errors.map((error) => Object(error).message ?? error).join("; "));
}

export function throwAny(errors: readonly unknown[]): void {
  if (errors.length > 0) throw joinErrors(errors);
}
