import type { RedisDriver } from "../../wasm/paceline.js";
import { StoreError } from "../shared/store.js";
import type { Clock } from "../types/clock.js";
import { newSeed } from "../wasm/seed.js";
import { afterPromises, type Defer, type RunScript } from "./clients.js";

/** Sends the commands of the core's driver, and hands its results to those who wait for them. */
export class Connection {
  readonly #driver: RedisDriver;
  readonly #run: RunScript;
  readonly #gather: Defer;
  readonly #clock: Clock | undefined;
  readonly #callers = new Map<number, (driver: RedisDriver) => void>();
  #lastId = 0;
  #unanswered = 0;
  #isScheduled = false;
  #isSeeded = false;

  constructor(driver: RedisDriver, run: RunScript, gather: Defer, clock: Clock | undefined) {
    this.#driver = driver;
    this.#run = run;
    this.#gather = gather;
    this.#clock = clock;
  }

  /** `start` gives the driver an operation under an id, and returns whether a command is full. */
  start(start: (id: number) => boolean, onResult: (driver: RedisDriver) => void): void {
    this.#lastId = (this.#lastId + 1) % 2 ** 30;
    this.#readClock();
    const isFull = start(this.#lastId);
    this.#callers.set(this.#lastId, onResult);
    if (isFull) this.#flush();
    else this.#schedule();
  }

  /** The same, with the result as a promise. */
  call<Reply>(start: (id: number) => boolean): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.start(start, (driver) => {
        const result = JSON.parse(driver.result());
        if (result.code === undefined) resolve(result);
        else reject(new StoreError(result.code, result.message));
      });
    });
  }

  #readClock(): void {
    if (this.#clock !== undefined) this.#driver.setTestTime(this.#clock.now());
  }

  /** An idle connection sends at once. A busy one gathers calls first, as starting the script costs more than a call. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    (this.#unanswered === 0 ? afterPromises : this.#gather)(() => {
      this.#isScheduled = false;
      this.#flush();
      this.#deliver();
    });
  }

  #flush(): void {
    if (!this.#isSeeded) this.#driver.seed(newSeed());
    this.#isSeeded = true;
    this.#readClock();
    while (this.#driver.hasCommand()) {
      const command = this.#driver.nextCommand(Date.now());
      void this.#send(...(command as [number, number, string]));
    }
  }

  async #send(command: number, delayMs: number, lists: string): Promise<void> {
    if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
    this.#unanswered++;
    try {
      const reply = await this.#run(...(JSON.parse(lists) as [string[], string[]]));
      this.#driver.reply(command, reply, Date.now());
    } catch (error) {
      const { message = error, code } = Object(error);
      this.#driver.fail(command, String(message), error instanceof StoreError ? code : "", Date.now());
    }
    this.#unanswered--;
    if (this.#driver.hasCommand()) this.#schedule();
    this.#deliver();
  }

  #deliver(): void {
    for (let id = this.#driver.nextResult(); id >= 0; id = this.#driver.nextResult()) {
      const onResult = this.#callers.get(id);
      this.#callers.delete(id);
      onResult?.(this.#driver);
    }
  }
}
