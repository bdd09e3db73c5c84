/** Runs untrusted commands and code in a local sandbox, by way of sentry-box. */
export type { Execution, ExecutionError, Result, RunCodeOptions } from "./code.js";
export type {
  BackgroundOptions, Command, CommandHandle, CommandInfo, CommandResult, Commands, OutputOptions, RunOptions,
} from "./commands.js";
export { SandboxError, SandboxNotFoundError } from "./errors.js";
export type { EntryInfo, FileOptions, Files, WriteOptions } from "./files.js";
export type { OptionValue } from "./options.js";
export type { Change, ConnectOptions, ProcessInfo, SandboxInfo, SandboxOptions, Selection } from "./sandbox.js";
export { Sandbox } from "./sandbox.js";
