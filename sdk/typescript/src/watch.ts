/** The wrapper for a tool's function. */

import { chaosRunner } from "./chaos.js";
import { contract, type Requirement } from "./contract.js";
import { isThenable, Unreadable } from "./encode.js";
import { Call, Tool } from "./record.js";
import { identifyCall } from "./request.js";
import { settings } from "./settings.js";

export interface WatchOptions {
  /** A response that does not fit is recorded, and then throws `ContractError`. */
  require?: Requirement;
}

/** Records what a sync or async function returns, before its caller can change it. */
export function watch<F extends (...args: never[]) => unknown>(
  name: string,
  fn: F,
  options: WatchOptions = {},
): F {
  if (typeof name !== "string" || typeof fn !== "function") {
    throw new TypeError('watch takes a tool\'s name and its function: watch("name", fn)');
  }
  const tool = new Tool(name);
  const underChaos = chaosRunner(fn);
  const check = options.require === undefined ? undefined : contract(name, options.require);

  function returned(call: Call, result: unknown, canWait: boolean): unknown {
    const response = call.returned(result);
    if (!check) return result;
    if (!(response instanceof Promise)) check(response);
    else if (canWait) return response.then(check).then(() => result);
    else check(new Unreadable("a Response, which only an async function can have checked"));
    return result;
  }

  function awaited(call: Call, promise: PromiseLike<unknown>): unknown {
    const settled = (result: unknown) => returned(call, result, true);
    if (!check && promise instanceof Promise && promise.constructor !== Promise) {
      // A library's own kind of promise has methods that its caller expects.
      promise.then(settled, (error) => call.failed(error));
      return promise;
    }
    return Promise.resolve(promise).then(settled, (error) => {
      call.failed(error);
      throw error;
    });
  }

  function wrapper(this: unknown, ...args: never[]): unknown {
    const call = new Call(tool, identifyCall(args));
    let result: unknown;
    try {
      result = settings().chaos
        ? underChaos(call, () => fn.apply(this, args))
        : fn.apply(this, args);
    } catch (error) {
      call.failed(error);
      throw error;
    }
    return isThenable(result) ? awaited(call, result) : returned(call, result, false);
  }

  const signature = { name: { value: fn.name }, length: { value: fn.length } };
  return Object.assign(Object.defineProperties(wrapper, signature), fn);
}
