// A lease that holds something in a store needs looking after while its work lasts.

export const HOLD = Symbol("hold");

/** Releases, and resolves when every store has heard all of the lease's acts. */
export type LetGo = () => Promise<void>;

/** Renews the lease's slots in stores until it is released. Other leases return nothing. */
export function hold(lease: object): LetGo | undefined {
  return (lease as { [HOLD]?(): LetGo | undefined })[HOLD]?.();
}
