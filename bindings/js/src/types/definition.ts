/** A limiter as JSON: `{ policy: "token-bucket", …options }` or `{ chain: [ … ] }`. */
export interface Definition {
  policy?: string;
  chain?: Definition[];
  [option: string]: unknown;
}

/** A definition, its JSON text, or that in UTF-8. */
export type DefinitionData = object | string;
