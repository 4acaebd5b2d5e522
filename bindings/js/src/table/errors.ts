import { StoreError } from "../shared/store.js";

/** A `StoreError` as the core writes it in JSON. */
export interface Failure {
  readonly code: StoreError["code"];
  readonly message: string;
}

export const toStoreError = ({ code, message }: Failure): StoreError => new StoreError(code, message);

/** Calls the core's table, which throws its errors as JSON. */
export function inTable<Result>(call: () => Result): Result {
  try {
    return call();
  } catch (thrown) {
    throw typeof thrown === "string" ? toStoreError(JSON.parse(thrown)) : thrown;
  }
}
