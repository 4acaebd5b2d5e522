import { after } from "../time/clock.js";
import type { Clock } from "../types/clock.js";

/** A caller that leaves a full buffer for so long, with no reader, is taken to have no use for the body. */
const UNREAD_MS = 1000;
/** A body this small ends by itself, so a caller that looks only at the status keeps no slot. */
const READ_AHEAD_BYTES = 64 * 1024;

type Source = Pick<ReadableStreamDefaultReader<Uint8Array>, "read" | "cancel" | "closed">;
type End = (broke: boolean) => void;

interface Watchers {
  /** Has each chunk, before `end` is called. */
  see?(chunk: Uint8Array): void;
  /** Hears each time that the read-ahead fills. */
  onFull?(body: ReadableStream): void;
}

/** Some edge runtimes have no finalizers. */
const dropped = typeof FinalizationRegistry === "undefined" ? undefined : new FinalizationRegistry(call);

/** Cloning locks a body, and gives its chunks to two others. */
const branches = new WeakMap<ReadableStream, readonly (ReadableStream | null)[]>();

function hasReader(body: ReadableStream | null): boolean {
  return body !== null && (branches.get(body)?.some(hasReader) ?? body.locked);
}

function call(act: () => void): void {
  act();
}

/** The same response, with a body that calls `end` when it has all arrived, breaks off, is cancelled or is collected. */
export function untilBodyEnds(response: Response, end: End, { see, onFull }: Watchers = {}): Response {
  const { body, status, headers } = response;
  // Some fetch libraries give a Node stream, which cannot be watched without taking it over.
  if (typeof body?.getReader !== "function" || body.locked || response.bodyUsed || [204, 205, 304].includes(status)) {
    end(false);
    return response;
  }
  const isBytes = isByteStream(body);
  const reader = see === undefined ? body.getReader() : showing(body.getReader(), see);
  reader.closed.then(
    () => end(false),
    () => end(true),
  );
  const watched = relay(reader, isBytes, onFull);
  // That frees the connection, as a runtime does for a body of its own.
  dropped?.register(watched, () => void reader.cancel().catch(() => {}));
  return describedAs(response, new Response(watched, { status: Math.min(status, 599), headers }));
}

/** The same, but `end` is also called, and only once, if nobody reads the body. The body stays readable. */
export function whileBodyIsRead(response: Response, clock: Clock, end: End): Response {
  let [isOver, isTiming] = [false, false];
  const endOnce: End = (broke) => {
    if (isOver) return;
    isOver = true;
    end(broke);
  };
  const onFull = (body: ReadableStream): void => {
    if (isOver || isTiming || hasReader(body)) return;
    isTiming = true;
    after(clock, UNREAD_MS, () => {
      isTiming = false;
      endUnlessRead(body, endOnce);
    });
  };
  const watched = untilBodyEnds(response, endOnce, { onFull });
  // A body that trickles in may never fill the buffer.
  if (!isOver) dropped?.register(watched, endUnlessRead.bind(undefined, watched.body, endOnce));
  return watched;
}

function endUnlessRead(body: ReadableStream | null, end: End): void {
  if (!hasReader(body)) end(false);
}

/** A stream closes before the read of its last chunk resolves, so this one's `closed` waits for that. */
function showing(reader: Source, see: (chunk: Uint8Array) => void): Source {
  let lastRead: Promise<unknown> | undefined;
  return {
    read() {
      const read = reader.read().then((result) => {
        if (!result.done) see(result.value);
        return result;
      });
      lastRead = read;
      return read;
    },
    cancel: (reason) => reader.cancel(reason),
    closed: reader.closed.finally(() => lastRead),
  };
}

/** A body that the caller made need not be one, and streams have no other way to tell. */
function isByteStream(body: ReadableStream): boolean {
  try {
    body.getReader({ mode: "byob" }).releaseLock();
    return true;
  } catch {
    return false;
  }
}

/** With `isBytes`, a reader can bring its own buffer. */
function relay(reader: Source, isBytes: boolean, onFull: Watchers["onFull"]): ReadableStream<Uint8Array> {
  const source = {
    async pull(controller: ReadableStreamController<Uint8Array<ArrayBuffer>>): Promise<void> {
      const { done, value } = await reader.read();
      if (done) {
        controller.close();
        return (controller as ReadableByteStreamController).byobRequest?.respond(0);
      }
      // A copy, since a byte stream takes over the whole buffer, which a runtime may have pooled.
      controller.enqueue(isBytes ? new Uint8Array(value) : (value as Uint8Array<ArrayBuffer>));
      if ((controller.desiredSize ?? 0) <= 0) onFull?.(stream);
    },
    cancel: (reason: unknown) => reader.cancel(reason),
  };
  const stream: ReadableStream<Uint8Array> = isBytes
    ? new ReadableStream({ ...source, type: "bytes" }, { highWaterMark: READ_AHEAD_BYTES })
    : // Next.js takes `ByteLengthQueuingStrategy` for a Node API, and warns of it. A stub's chunks may be text.
      new ReadableStream(source, {
        highWaterMark: READ_AHEAD_BYTES,
        size: (chunk) => chunk.byteLength ?? chunk.length,
      });
  return stream;
}

/** Copies what the constructor cannot take, or would refuse from a real server, such as the status 999. */
function describedAs(original: Response, copy: Response): Response {
  for (const name of ["url", "redirected", "type", "status", "statusText"] as const) {
    Object.defineProperty(copy, name, { value: original[name], configurable: true });
  }
  const clone = (): Response => {
    const [body, twin] = [copy.body, Response.prototype.clone.call(copy)];
    // Some runtimes keep the same stream for the first of the two.
    if (body !== null && body !== copy.body) branches.set(body, [copy.body, twin.body]);
    return describedAs(original, twin);
  };
  return Object.defineProperty(copy, "clone", { value: clone, configurable: true, writable: true });
}

export function discard(response: Response): void {
  // It fails only if the body has broken off or is being read, and either way it ends.
  response.body?.cancel?.().catch(() => {});
}
