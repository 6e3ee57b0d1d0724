/** Carries an agent's tool responses to a shapewatch daemon, which does all the judging. */

export { ChaosError } from "./chaos.js";
export { ContractError, type Problem, type Requirement } from "./contract.js";
export { type FetchOptions, watchFetch } from "./fetch.js";
export { watchMcp } from "./mcp.js";
export { record, type RecordOptions } from "./record.js";
export { dropped, flush } from "./sender.js";
export { configure, type Settings } from "./settings.js";
export { watch, type WatchOptions } from "./watch.js";
