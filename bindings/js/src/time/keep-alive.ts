// Some hosts stop a request's work once it has been answered, unless they are told of it.

let waitUntil: ((work: Promise<unknown>) => void) | undefined;

/** Called by the loader of a host that has such a function. */
export function offerWaitUntil(offered: typeof waitUntil): void {
  waitUntil = offered;
}

export function keepAlive(work: Promise<unknown>): void {
  try {
    waitUntil?.(work);
  } catch {
    // Outside a request there is nothing to keep.
  }
}
