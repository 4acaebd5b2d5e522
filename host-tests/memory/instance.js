// The memory of the package's wasm instance, which starts when the first limiter is built.

let memory;

WebAssembly.Instance = class extends WebAssembly.Instance {
  constructor(module, imports) {
    super(module, imports);
    memory ??= this.exports.memory;
  }
};

export const MIB = 1024 * 1024;

export const wasmBytes = () => memory.buffer.byteLength;

export const canGrowBy = (bytes) => {
  try {
    return memory.grow(bytes / 65_536) > 0;
  } catch {
    return false;
  }
};

/** Needs --expose-gc. */
export function heapBytes() {
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}
