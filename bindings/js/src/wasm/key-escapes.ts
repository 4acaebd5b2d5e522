// The core takes only UTF-8, in which every lone surrogate would become U+FFFD, and so the same key. Each goes in as
// one of the last 2,048 private-use code points instead. A key that has one of those itself gets both of its halves
// escaped, so no two keys meet. Stored keys have this form: see docs/reference/keys.md.

const ESCAPES = /[\u{10f800}-\u{10ffff}]/gu;
const ESCAPED = /[\p{Surrogate}\u{10f800}-\u{10ffff}]/gu;
/** From a surrogate to the code point that stands for it. */
const OFFSET = 0x10f800 - 0xd800;

function needsEscapes(key: string): boolean {
  return key.search(ESCAPED) !== -1;
}

export function escapeKey(key: string): string {
  if (!needsEscapes(key)) return key;
  return key.replace(ESCAPED, (found) =>
    String.fromCodePoint(...found.split("").map((half) => half.charCodeAt(0) + OFFSET)),
  );
}

export function unescapeKey(key: string): string {
  return key.replace(ESCAPES, (found) => String.fromCharCode((found.codePointAt(0) as number) - OFFSET));
}
