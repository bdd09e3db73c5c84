/** Commands: those that the caller waits for, and those in the background. */
import { StringDecoder } from "node:string_decoder";

import {
  type Box, bytesOf, type Connection, encodeData, milliseconds, type Piece, resultOf, type Status, STDIN_BYTES,
  type Text,
} from "./connection.js";
import { SandboxError, SandboxNotFoundError } from "./errors.js";

/** The guest chooses how much it prints, so the client keeps only this much of each stream. */
export const KEPT_BYTES = 256 << 20;

/** A string that means no more to a shell than its words. The first must not be a builtin that is also a program. */
const PLAIN_COMMAND = /^(?!(echo|printf|pwd|kill|test|time|true|false)\b)[\w./-]+( [\w./=:,+@-]+)*$/;

/** A string for the shell, or the words of a program. */
export type Command = string | readonly string[];

export interface OutputOptions {
  /** Each gets the output as it comes. A promise that it returns is awaited. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
}

export interface RunOptions extends OutputOptions {
  background?: false;
  /** After this long, the command and all that it has started are killed. */
  timeoutMs?: number;
  cwd?: string;
  user?: string | number;
  env?: Record<string, string>;
  envs?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** Kills the command, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface BackgroundOptions extends Omit<RunOptions, "background" | "stdin" | "signal"> {
  background: true;
  /** The input, or true to keep it open for sendStdin. */
  stdin?: string | Uint8Array | boolean;
}

export interface CommandResult {
  /** As a shell gives it: 128 + n after signal n, 124 after a timeout, and 127 if the program was not found. */
  exitCode: number;
  stdout: string;
  stderr: string;
  readonly stdoutBytes: Uint8Array;
  readonly stderrBytes: Uint8Array;
  timedOut: boolean;
  signal: number | null;
  /** Whether some of the output is missing, because there was too much of it. */
  truncated: boolean;
  /** What the sandbox said meanwhile, such as why it refused a connection. */
  notes: string[];
}

export interface CommandInfo { command: number; pid: number; argv: Text[]; detached: boolean; status: Status | null }

class Stream {
  readonly #decoder = new StringDecoder();
  readonly #pieces: Buffer[] = [];
  received = 0;

  constructor(readonly callback?: (text: string) => unknown) {}

  async add(data: Buffer): Promise<void> {
    if (this.received < KEPT_BYTES) this.#pieces.push(data.subarray(0, KEPT_BYTES - this.received));
    this.received += data.length;
    const text = this.callback && this.#decoder.write(data);
    if (text) await this.callback?.(text);
  }

  async finish(): Promise<Buffer> {
    const text = this.#decoder.end();
    if (text) await this.callback?.(text);
    return Buffer.concat(this.#pieces);
  }
}

/** Keeps a command's output, and hands it to the callbacks in whole characters. */
export class Output {
  readonly #streams: Record<Piece["stream"], Stream>;
  readonly notes: string[] = [];
  dropped = false;

  constructor({ onStdout, onStderr }: OutputOptions = {}) {
    this.#streams = { stdout: new Stream(onStdout), stderr: new Stream(onStderr) };
  }

  add(piece: Piece): Promise<void> {
    return this.#streams[piece.stream].add(Buffer.from(piece.data, "base64"));
  }

  async text(): Promise<{ stdout: string; stderr: string }> {
    const { stdout, stderr } = this.#streams;
    return { stdout: (await stdout.finish()).toString(), stderr: (await stderr.finish()).toString() };
  }

  async result(status: Status): Promise<CommandResult> {
    const stdout = await this.#streams.stdout.finish();
    const stderr = await this.#streams.stderr.finish();
    const result = {
      exitCode: status.exit_code,
      stdout: stdout.toString(),
      stderr: stderr.toString(),
      timedOut: status.timed_out,
      signal: status.signal,
      truncated: this.dropped || Object.values(this.#streams).some((stream) => stream.received > KEPT_BYTES),
      notes: this.notes,
    };
    // The bytes are not enumerable, so that a result that is printed or sent as JSON holds its output once.
    const bytes = { stdoutBytes: { value: stdout }, stderrBytes: { value: stderr } };
    return Object.defineProperties(result, bytes) as CommandResult;
  }
}

/** Feeds the input a piece at a time while it reads the output, so that neither can stall the other. */
export async function runAttached(
  connection: Connection, params: object, data: Uint8Array, output: Output, signal?: AbortSignal,
): Promise<CommandResult> {
  const response = await connection.response("exec", { ...params, stdin: data.length > 0 }, signal);
  const { command } = resultOf<{ command: number }>(response);
  let sent = 0;
  let maySend = true;
  for (;;) {
    if (maySend && sent < data.length) {
      const piece = data.subarray(sent, sent + STDIN_BYTES);
      sent += piece.length;
      maySend = false;
      connection.send("stdin", { command, data: encodeData(piece), close: sent === data.length });
    }
    const message = await connection.receive(signal);
    if (message.method === undefined) maySend = !message.error; // after an error, the command wants no more
    else if (message.method === "output") await output.add(message.params);
    else if (message.method === "note") output.notes.push(message.params.message);
    else if (message.method === "exit") return output.result(message.params);
  }
}

/** A command in the background. It goes on until it ends or the box does, whatever becomes of this object. */
export class CommandHandle {
  readonly #box: Box;
  #following?: Promise<unknown>;

  /** @internal */
  constructor(box: Box, readonly id: number, readonly pid: number) {
    this.#box = box;
  }

  /** @internal */
  follow(output: Output): void {
    this.#following = this.#read(output, true).catch((error: unknown) => {
      if (!(error instanceof SandboxNotFoundError)) throw error;
    });
    this.#following.catch(() => undefined); // `wait` reports what a callback has thrown
  }

  /** Reads the box's buffer from its start. Gives undefined if the command is still running. */
  async #read(output: Output, wait: boolean, signal?: AbortSignal, deadline?: number) {
    interface Logs { output: Piece[]; cursor: number; dropped: number; status: Status | null }
    for (let cursor = 0; ;) {
      const logs: Logs = await this.#box.call("logs", { command: this.id, cursor, wait }, signal, deadline);
      cursor = logs.cursor;
      output.dropped ||= logs.dropped > 0;
      for (const piece of logs.output) await output.add(piece);
      if (logs.status) return output.result(logs.status);
      if (!wait) return undefined;
    }
  }

  /** Waits for its end. If `timeoutMs` passes first, rejects with the code "TIMEOUT" and leaves it running. */
  async wait(options: OutputOptions & { timeoutMs?: number; signal?: AbortSignal } = {}): Promise<CommandResult> {
    const deadline = performance.now() + (milliseconds(options.timeoutMs) ?? Infinity);
    const result = await this.#read(new Output(options), true, options.signal, deadline);
    await this.#following;
    return result as CommandResult;
  }

  /** Its result, or undefined while it runs. */
  poll(): Promise<CommandResult | undefined> {
    return this.#read(new Output(), false);
  }

  /** Its output so far. The box keeps the last 1 MiB. */
  async logs(): Promise<{ stdout: string; stderr: string }> {
    const output = new Output();
    await this.#read(output, false);
    return output.text();
  }

  /** Signals it and all that it has started. */
  async kill(signal = 9): Promise<void> {
    await this.#box.call("kill", { command: this.id, signal });
  }

  /** For a command that was started with `stdin: true`. */
  async sendStdin(data: string | Uint8Array): Promise<void> {
    const bytes = bytesOf(data);
    for (let start = 0; start < bytes.length; start += STDIN_BYTES) {
      await this.#box.call("stdin", { command: this.id, data: encodeData(bytes.subarray(start, start + STDIN_BYTES)) });
    }
  }

  async closeStdin(): Promise<void> {
    await this.#box.call("stdin", { command: this.id, data: "", close: true });
  }
}

/** Gives the error for a program that is missing or cannot be run, and throws any other. */
function ifNotRunnable(error: unknown): SandboxError {
  if (error instanceof SandboxError && error.code === "NOT_STARTED" && error.data.exit_code !== 125) return error;
  throw error;
}

export class Commands {
  readonly #box: Box;
  readonly #shell: string;
  readonly #workdir: string;

  /** @internal */
  constructor(box: Box, shell: string, workdir: string) {
    this.#workdir = workdir;
    this.#box = box;
    this.#shell = shell;
  }

  /** Runs a string with the shell, or an array of words with none. A command that fails throws nothing. */
  run(cmd: Command, options?: RunOptions): Promise<CommandResult>;
  run(cmd: Command, options: BackgroundOptions): Promise<CommandHandle>;
  async run(cmd: Command, options: RunOptions | BackgroundOptions = {}): Promise<CommandResult | CommandHandle> {
    checkKeys(options, ["background", "timeoutMs", "cwd", "user", "env", "envs", "stdin", "signal"]);
    const params = {
      argv: typeof cmd === "string" ? [this.#shell, "-c", cmd] : cmd,
      env: { ...options.envs, ...options.env },
      cwd: options.cwd,
      user: options.user?.toString(),
      timeout_ms: milliseconds(options.timeoutMs),
    };
    if (options.background) return this.#start(params, options);
    if ((options.stdin as unknown) === true) throw new TypeError("stdin: true needs background: true");
    const data = bytesOf(options.stdin || "");
    const output = new Output(options);
    return this.#box.withConnection(async (connection) => {
      const attempt = (given: object) =>
        runAttached(connection, given, data, output, options.signal).catch(ifNotRunnable);
      // Starting the shell doubles the time of a short command. So a plain one is first tried alone, as by make.
      if (typeof cmd === "string" && this.#shell === "/bin/sh" && !options.cwd && PLAIN_COMMAND.test(cmd)) {
        const alone = await attempt({ ...params, argv: cmd.split(" "), env: { ...params.env, PWD: this.#workdir } });
        if (!(alone instanceof SandboxError)) return alone;
      }
      const outcome = await attempt(params);
      if (!(outcome instanceof SandboxError)) return outcome;
      await output.add({ stream: "stderr", data: encodeData(bytesOf(`${outcome.message}\n`)) });
      return output.result({ exit_code: Number(outcome.data.exit_code), signal: null, timed_out: false });
    });
  }

  async #start(params: object, options: BackgroundOptions): Promise<CommandHandle> {
    const { stdin } = options;
    const { command, pid } = await this.#box.call<CommandInfo>("exec", { ...params, detach: true, stdin: !!stdin });
    const handle = new CommandHandle(this.#box, command, pid);
    if (stdin && stdin !== true) {
      handle.sendStdin(stdin).then(() => handle.closeStdin()).catch(() => undefined); // it need not read all of it
    }
    if (options.onStdout || options.onStderr) handle.follow(new Output(options));
    return handle;
  }

  /** The handle of a background command that any client has started. */
  async connect(id: number): Promise<CommandHandle> {
    const found = (await this.list()).find(({ command, detached }) => command === id && detached);
    if (!found) throw new SandboxError(`the box has no background command ${id}`, "NO_COMMAND");
    return new CommandHandle(this.#box, id, found.pid);
  }

  /** Those that are running or remembered. */
  async list(): Promise<CommandInfo[]> {
    return (await this.#box.call<{ commands: CommandInfo[] }>("inspect")).commands;
  }
}

/** Without types, `timeout` for `timeoutMs` would leave hostile code with no limit at all. */
export function checkKeys(options: object, known: string[]): void {
  const all = [...known, "onStdout", "onStderr"];
  const unknown = Object.keys(options).find((key) => !all.includes(key));
  if (unknown) throw new TypeError(`there is no option "${unknown}"; choose from ${all.join(", ")}`);
}
