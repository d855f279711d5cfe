// The onceward client. `Client.once` wraps a function so that a retry does not repeat its effect,
// and the client's other methods are the operations of the store's contract.
export type { Result } from "./call.js";
export { Client, type CallOptions, type Wrapped } from "./client.js";
export {
  ExpiredError, FailedError, FencedError, InDoubtError, InProgressError, InvalidError, MismatchError, NotKeptError,
  NotRunError, OnceError, SealedError, StepHeldError, UnavailableError, UnrecordedError, type Code,
} from "./errors.js";
export { currentGrant, LeaseLostError, type Grant } from "./grant.js";
export { ExactNumber, type Json } from "./json.js";
export type { DoubtedRecord, OnceOptions } from "./options.js";
export { StoreError, type Answer, type Operation, type Operations, type Outcome, type State, type StoreRecord } from "./protocol.js";
export type { ServerOptions } from "./servers.js";
export type { DirectoryOptions } from "./share.js";
export { DidNotRun, Final, Found, Transient } from "./verdicts.js";
