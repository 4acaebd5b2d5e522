import type { FastifyInstance, FastifyReply, FastifyRequest, RouteOptions } from "fastify";
import { badInput, mustBe } from "../errors/bad-input.js";
import { checkOptions } from "../input/options.js";
import type { Admit } from "./admission.js";
import { attachAll, limitersOf, type ThrottleChoice } from "./choice.js";
import { proceed } from "./exchange.js";
import { FastifyExchange, fastifyFramework } from "./fastify-exchange.js";
import { choiceOf, earlierRoutes, refuseRoutesOutside } from "./fastify-mistakes.js";
import { Guard, type MiddlewareOptions } from "./guard.js";
import { handlerEnded } from "./node-response.js";
import { LEASES } from "./request-leases.js";

type Rest = [reply: FastifyReply];

/** What a route's `config.throttle` takes. */
export type FastifyThrottleChoice = ThrottleChoice<FastifyRequest, Rest>;

const HOOKS = ["onRequest", "preValidation", "preHandler"] as const;

export interface FastifyThrottleOptions extends MiddlewareOptions<FastifyRequest, Rest> {
  /** What limits the routes that have no `config.throttle`. */
  global?: FastifyThrottleChoice | undefined;
  /** The stage at whose end requests are limited. By default `"preHandler"`, when the user and the body are known. */
  hook?: (typeof HOOKS)[number] | undefined;
}

type Done = (error?: Error) => void;
type Hook = (request: FastifyRequest, reply: FastifyReply, done: Done) => void;

/** Rate limiting for Fastify. By default the signed-in user is `request.user.id`, and the app's `trustProxy` holds. */
export async function fastifyThrottle(app: FastifyInstance, given: FastifyThrottleOptions): Promise<void> {
  checkOptions(given as unknown);
  const { global = false, hook = "preHandler", ...options } = given;
  if (!HOOKS.includes(hook)) throw mustBe("invalid-option", '"hook"', `one of ${HOOKS.join(", ")}`, hook);
  if (app.hasDecorator("throttle")) {
    throw badInput("invalid-option", "fastifyThrottle is registered already: give routes their own config.throttle");
  }
  const guard = new Guard<FastifyRequest, Rest>(options, fastifyFramework);
  const attach = (choice: FastifyThrottleChoice): Chosen => {
    const admits = attachAll(guard, choice);
    return { admits, limiters: limitersOf(choice), ask: hookFor(admits) };
  };
  const byDefault = attach(global);
  const chosenBy = (choice: FastifyThrottleChoice | undefined) => (choice === undefined ? byDefault : attach(choice));
  app.decorate("throttle", guard.controls);
  for (const mark of [MET, LEASES]) if (!app.hasRequestDecorator(mark)) app.decorateRequest(mark, null);
  refuseRoutesOutside(app);
  // So that a mistake in one fails now.
  for (const route of earlierRoutes(app)) chosenBy(choiceOf(route));

  const rereads: (() => void)[] = [];
  // A route's own hooks run after those of every plugin, whichever was registered first.
  app.addHook("onRoute", (route) => {
    const first = choiceOf(route);
    let chosen = chosenBy(first);
    rereads.push(() => {
      if (choiceOf(route) !== first) chosen = chosenBy(choiceOf(route));
    });
    const own: Hook = (request, reply, done) => limit(chosen, request, reply, done);
    route.config = Object.assign({ [HAS_HOOK]: true }, route.config) as typeof route.config & object;
    Object.assign(route, { [hook]: [route[hook] ?? [], own].flat() });
    if (chosen.admits.some(({ holds }) => holds)) tellHandlersEnd(route);
  });
  // A later `onRoute` hook may have changed a route's choice.
  app.addHook("onReady", async () => {
    for (const reread of rereads.splice(0)) reread();
  });

  // This is for the 404 handler, and for routes that were added before the plugin had loaded.
  const unseen = new WeakMap<object, Chosen>();
  app.addHook(hook as "preHandler", (request, reply, done) => {
    const { config } = request.routeOptions;
    // After `reply.callNotFound()`, the request's own route has already replaced `global` or been charged for it.
    if (HAS_HOOK in config || (config.throttle === undefined && (request as Marked)[MET])) return done();
    const chosen = unseen.get(config) ?? chosenBy(config.throttle);
    unseen.set(config, chosen);
    limit(chosen, request, reply, done);
  });
}

const HAS_HOOK = Symbol("throttled");
const MET = Symbol("limits met");

type Marked = FastifyRequest & { [MET]?: Chosen | null };

/** What limits a route. */
interface Chosen {
  readonly admits: readonly Admit<FastifyRequest, Rest>[];
  /** The limiter, or its name, of each of those. */
  readonly limiters: readonly unknown[];
  readonly ask: Hook;
}

/** Asks the limiters that the request has not met yet. */
function limit(chosen: Chosen, request: Marked, reply: FastifyReply, done: Done): void {
  const met = request[MET]?.limiters;
  request[MET] = chosen;
  const ask = met ? hookFor(chosen.admits.filter((_, at) => !met.includes(chosen.limiters[at]))) : chosen.ask;
  ask(request, reply, done);
}

// As fastify-plugin does: the hooks are for the context that registers the plugin.
Object.assign(fastifyThrottle, {
  [Symbol.for("skip-override")]: true,
  [Symbol.for("plugin-meta")]: { name: "paceline" },
});

/** A hook that asks each limiter in turn. */
function hookFor([admit, ...others]: readonly Admit<FastifyRequest, Rest>[]): Hook {
  if (admit === undefined) return (_request, _reply, done) => done();
  const first: Hook = (request, reply, done) => proceed(admit, request, new FastifyExchange(reply), done);
  if (others.length === 0) return first;
  const rest = hookFor(others);
  return (request, reply, done) => first(request, reply, (error) => (error ? done(error) : rest(request, reply, done)));
}

/** Once the client has gone, Fastify sends nothing for an async handler that gives nothing, nor for a stream. */
function tellHandlersEnd(route: RouteOptions): void {
  const { handler } = route;
  route.handler = function (request, reply) {
    const result = handler.call(this, request, reply);
    const ended = (): void => handlerEnded(reply.raw);
    if (result instanceof Promise) result.then(ended, ended);
    return result;
  };
  const sending = (_request: FastifyRequest, reply: FastifyReply, _payload: unknown, done: Done): void => {
    handlerEnded(reply.raw);
    done();
  };
  route.onSend = [route.onSend ?? [], sending].flat();
}
