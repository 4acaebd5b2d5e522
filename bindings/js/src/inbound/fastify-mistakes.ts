// Choices that Fastify would ignore, and so leave a route unlimited.

import type { FastifyContextConfig, FastifyInstance, RouteOptions } from "fastify";
import { badInput } from "../errors/bad-input.js";

/** A route's `config.throttle`. */
export function choiceOf(route: RouteOptions): FastifyContextConfig["throttle"] {
  if ((route as { throttle?: unknown }).throttle === undefined) return route.config?.throttle;
  throw badInput(
    "invalid-option",
    `the route ${route.url} has "throttle" outside "config": write { config: { throttle } }`,
  );
}

const watched = new WeakSet<FastifyInstance>();

/** Hooks reach only their own context and those inside it, so the outermost one checks the rest. */
export function refuseRoutesOutside(context: FastifyInstance): void {
  const root = rootOf(context);
  if (root === context || watched.has(root)) return;
  watched.add(root);
  root.addHook("onRequest", (request, _reply, done) => {
    if (request.server.hasDecorator("throttle") || !request.routeOptions.config.throttle) return done();
    const problem = "this route has config.throttle, but is outside the context that registered fastifyThrottle";
    done(badInput("invalid-option", `${problem}: register it further out`));
  });
}

type EarlyRoute = readonly [context: FastifyInstance, route: RouteOptions];
interface Channels {
  subscribe(name: string, listener: (message: { fastify: FastifyInstance }) => void): void;
}

const routesOfApps = new WeakMap<FastifyInstance, EarlyRoute[]>();

// A plugin loads after the code that registers it has run, and Fastify keeps no options that it does not know. So routes
// are noted from the moment that an app is made, which Fastify announces for this purpose.
const host = globalThis as {
  EdgeRuntime?: string;
  process?: { getBuiltinModule?(name: string): Channels | undefined };
};
// Vercel's edge runtime has the function, but throws if it is called.
const node = host.EdgeRuntime === undefined ? host.process : undefined;
node?.getBuiltinModule?.("node:diagnostics_channel")?.subscribe("fastify.initialization", ({ fastify }) => {
  const routes: EarlyRoute[] = [];
  routesOfApps.set(fastify, routes);
  fastify.addHook("onRoute", function (route) {
    routes.push([this, route]);
  });
});

/** The routes of a context, and of those inside it, that were added before the plugin loaded. */
export function earlierRoutes(context: FastifyInstance): RouteOptions[] {
  const isInside = ([owner]: EarlyRoute) => owner === context || Object.prototype.isPrototypeOf.call(context, owner);
  return (routesOfApps.get(rootOf(context)) ?? []).filter(isInside).map(([, route]) => route);
}

function rootOf(context: FastifyInstance): FastifyInstance {
  const outer = Object.getPrototypeOf(context);
  return "addHook" in outer ? rootOf(outer) : context;
}
