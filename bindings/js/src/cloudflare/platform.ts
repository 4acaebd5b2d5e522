// The parts of the Workers runtime that are used here, so that the package needs none of its types.

export interface ObjectNamespace {
  idFromName(name: string): unknown;
  get(
    id: never,
    options?: never,
  ): { fetch(url: string, init: { method: string; body: string }): Promise<ObjectResponse> };
}

export interface ObjectResponse {
  readonly status: number;
  text(): Promise<string>;
}

export interface ObjectStorage {
  readonly sql: { exec(query: string, ...bindings: unknown[]): { toArray(): Record<string, unknown>[] } };
  transactionSync<Result>(act: () => Result): Result;
  getAlarm(): Promise<number | null>;
  setAlarm(time: number): Promise<void>;
  deleteAlarm(): Promise<void>;
  deleteAll(): Promise<void>;
}
