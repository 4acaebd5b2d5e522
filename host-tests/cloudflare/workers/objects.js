// Lets a test in Node call the real object at a time of its choosing, and look at its storage.

import { LimiterObject } from "paceline/cloudflare";

export class ObservedObject extends LimiterObject {
  #storage;
  #cursors = [];
  #alarmReads;

  constructor(state) {
    super(state);
    this.#storage = state.storage;
    const { sql } = state.storage;
    const exec = sql.exec.bind(sql);
    sql.exec = (...query) => {
      this.#cursors.push(exec(...query));
      return this.#cursors.at(-1);
    };
  }

  async fetch(request) {
    const { pathname, searchParams: query } = new URL(request.url);
    const body = await request.json();
    // The objects of an isolate share `Date`, so nothing may wait between here and its reading.
    Date.now = () => Number(query.get("now"));
    this.#cursors = [];
    if (pathname === "/sql") return Response.json(this.#storage.sql.exec(body).toArray());
    if (pathname === "/let-alarms-ring") this.#alarmReads = Date.now();
    if (pathname === "/alarm") await super.alarm();
    const response =
      pathname === "/call"
        ? await super.fetch({ json: async () => body })
        : Response.json(await this.#storage.getAlarm());
    for (const figure of ["rowsRead", "rowsWritten"]) {
      response.headers.set(
        figure,
        this.#cursors.reduce((sum, cursor) => sum + cursor[figure], 0),
      );
    }
    return response;
  }

  /** The runtime's alarms go by the real time, which most tests do not. */
  async alarm() {
    if (this.#alarmReads === undefined) return;
    Date.now = () => this.#alarmReads;
    await super.alarm();
  }
}

export default {
  fetch: (request, env) => env.LIMITS.getByName(new URL(request.url).searchParams.get("object")).fetch(request),
};
