// Bytes as printable ASCII. Unlike base64, it spells a byte the same wherever it stands, so it gzips as well as the
// bytes do. A byte is one digit, after a prefix if it is too large for that.

const PREFIXES = ["", "#", "%"];
const FIRST_DIGIT = 40;
const DIGITS = 87;

export function toText(bytes: Uint8Array): string {
  const spell = (byte: number): string =>
    PREFIXES[Math.floor(byte / DIGITS)] + String.fromCharCode(FIRST_DIGIT + (byte % DIGITS));
  return Array.from(bytes, spell).join("");
}

export function fromText(text: string): Uint8Array<ArrayBuffer> {
  // In place, since no byte is longer than its spelling.
  const bytes = new TextEncoder().encode(text);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const code = bytes[at] as number;
    const digit = code < FIRST_DIGIT ? (bytes[++at] as number) + (code === 35 ? DIGITS : 2 * DIGITS) : code;
    bytes[length++] = digit - FIRST_DIGIT;
  }
  return bytes.subarray(0, length);
}
