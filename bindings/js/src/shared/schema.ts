/** Text with nothing in it but letters, digits, `-`, `_` and percent escapes. */
export function escapeName(text: string): string {
  return encodeURIComponent(text).replace(/[.!~*'()]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
}
