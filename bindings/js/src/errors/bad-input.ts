export type Code = "invalid-option" | "invalid-request" | "invalid-snapshot";

/** An error like those of the core, for what only JavaScript can get wrong. */
export function badInput(code: Code, message: string): TypeError {
  return Object.assign(new TypeError(message), { code });
}

export function mustBe(code: Code, name: string, accepted: string, given: unknown): TypeError {
  return badInput(code, `${name} must be ${accepted}; got ${describe(given)}`);
}

/** As `mustBe`, for a place where misplaced text is likely to be a user's key or a token. */
export function wrongType(code: Code, name: string, accepted: string, given: unknown): TypeError {
  return badInput(code, `${name} must be ${accepted}; got ${typeof given === "string" ? "text" : describe(given)}`);
}

export function closedError(): Error {
  return Object.assign(new Error("the limiter is closed"), { code: "closed" });
}

export function describe(value: unknown): string {
  if (typeof value === "string") {
    if (isConnectionString(value)) return "a URL or connection string";
    return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  }
  if (typeof value === "function") return "a function";
  if (typeof value === "symbol") return "a symbol";
  if (typeof value === "bigint") return `the bigint ${value}`;
  if (Array.isArray(value)) return "an array";
  if (typeof value !== "object" || value === null) return String(value);
  const tag = tagOf(value);
  if (tag === "Promise") return "a promise, which needs an await";
  return tag === "Object" ? "an object" : `an instance of ${tag}`;
}

/** `scheme://…`, `user:password@host` or `host,password=…`. The core and Python have the same rule. */
function isConnectionString(text: string): boolean {
  return /:\/\/|^[^:]*:.*@|(password|pwd|token)=/is.test(text);
}

/** Such as "Object", "Map" or "Null". Unlike the class, it is the same in every realm. */
export function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}
