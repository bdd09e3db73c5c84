/** runCode: a session with the interpreter in the guest. All that comes from it is the guest's to forge. */
import { StringDecoder } from "node:string_decoder";

import { KEPT_BYTES, Output, type OutputOptions, runAttached } from "./commands.js";
import {
  type Box, bytesOf, type Connection, encodeData, Lines, type Message, milliseconds, resultOf, STDIN_BYTES,
} from "./connection.js";
import { SandboxError } from "./errors.js";
import type { Program } from "./program.js";

const VERSION = 1;
const FORMATS = ["text", "html", "markdown", "latex", "svg", "png", "jpeg"] as const;
const LINE_LENGTH_MAX = 64 << 20;
const RESULT_OVERHEAD_BYTES = 512; // so that a flood of empty results is bounded too
const START_MS = 60_000;
/** The interpreter needs up to 3 s to stop code that resists. One that takes this much longer is not answering. */
const PATIENCE_MS = 10_000;

/** A value or a figure, in each form that it has. `png` and `jpeg` are in base64. */
export type Result = { isMainResult: boolean } & Partial<Record<(typeof FORMATS)[number], string>>;

export interface ExecutionError { name: string; value: string; traceback: string }

export interface RunCodeOptions extends OutputOptions {
  /** After this long, the code is interrupted. The state is kept. */
  timeoutMs?: number;
  /** Each context has its own interpreter. */
  context?: string;
  onResult?: (result: Result) => unknown;
  /** Interrupts the code, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

export class Execution {
  readonly results: Result[] = [];
  readonly logs: { stdout: string[]; stderr: string[] } = { stdout: [], stderr: [] };
  error?: ExecutionError;
  executionCount?: number;
  timedOut = false;
  /** Whether some of the output or results are missing, because there was too much of them. */
  truncated = false;
  /** What the sandbox said meanwhile, such as why it refused a connection. */
  readonly notes: string[] = [];

  /** The repr of the last expression's value, unless that is None. */
  get text(): string | undefined {
    return this.results.find((result) => result.isMainResult)?.text;
  }

  get stdout(): string {
    return this.logs.stdout.join("");
  }

  get stderr(): string {
    return this.logs.stderr.join("");
  }

  /** The figures, as PNG files. */
  get images(): Uint8Array[] {
    return this.results.flatMap(({ png }) => (png ? [Buffer.from(png, "base64")] : []));
  }
}

type Fields = Record<string, unknown>;

function objectIn(line: string): Fields {
  try {
    return Object(JSON.parse(line)) as Fields;
  } catch {
    return {};
  }
}

function stringIn(value: unknown): string {
  return typeof value === "string" ? value : "";
}

/** Builds an Execution from the lines of a session. */
class Answer {
  readonly execution = new Execution();
  readonly #decoder = new StringDecoder();
  readonly #lines = new Lines();
  #received = 0;
  started = false;
  done = false;

  constructor(readonly options: RunCodeOptions) {}

  async add(data: Buffer): Promise<void> {
    if (this.#lines.partial.length > LINE_LENGTH_MAX) {
      this.#lines.partial = "";
      this.execution.truncated = true;
    }
    for (const line of this.#lines.add(this.#decoder.write(data))) {
      this.#received += line.length;
      await this.#addEvent(objectIn(line));
    }
  }

  async #addEvent(event: Fields): Promise<void> {
    if (event.type === "started") {
      this.started = true;
    } else if (event.type === "stdout" || event.type === "stderr") {
      const callback = event.type === "stdout" ? this.options.onStdout : this.options.onStderr;
      this.#keep(this.execution.logs[event.type], stringIn(event.text));
      await callback?.(stringIn(event.text));
    } else if (event.type === "result") {
      const result: Result = { isMainResult: event.is_main_result === true };
      for (const format of FORMATS.filter((name) => name in event)) result[format] = stringIn(event[format]);
      this.#received += RESULT_OVERHEAD_BYTES;
      this.#keep(this.execution.results, result);
      await this.options.onResult?.(result);
    } else if (event.type === "done") {
      this.#finish(event);
    }
  }

  #keep<T>(items: T[], item: T): void {
    if (this.#received <= KEPT_BYTES) items.push(item);
    else this.execution.truncated = true;
  }

  #finish(event: Fields): void {
    this.done = true;
    this.execution.timedOut = event.timed_out === true;
    if (typeof event.execution_count === "number") this.execution.executionCount = event.execution_count;
    if (event.error) {
      const { name, value, traceback } = event.error as Fields;
      this.execution.error = { name: stringIn(name), value: stringIn(value), traceback: stringIn(traceback) };
    }
  }

  fail(name: string, value: string): void {
    this.#finish({ error: { name, value }, timed_out: name === "TimeoutError" });
  }
}

/** One interpreter. The session is only a way to it: closing that interrupts the code, and keeps the state. */
export class Context {
  #queue: Promise<unknown> = Promise.resolve();
  #session?: Connection; // between two requests
  #command = 0;

  constructor(readonly box: Box, readonly program: Program, readonly name: string) {}

  close(): void {
    this.#session?.close();
    this.#session = undefined;
  }

  /** Requests run in the order of the calls. */
  ask(request: object, options: RunCodeOptions): Promise<Execution> {
    const data = bytesOf(JSON.stringify({ ...request, timeout_ms: milliseconds(options.timeoutMs) }) + "\n");
    const turn = this.#queue.then(async () => {
      options.signal?.throwIfAborted();
      const answer = new Answer(options);
      if (this.#session && (await this.#exchange(undefined, data, answer))) return answer.execution;
      if (await this.#exchange(await this.#startInterpreter(), data, answer)) return answer.execution;
      throw new SandboxError("the interpreter ended before it took the code");
    });
    this.#queue = turn.catch(() => undefined);
    return turn;
  }

  /** Gives the command that opens a session. */
  async #startInterpreter(): Promise<unknown> {
    const script = bytesOf((await this.program.run(["interpreter"])).stdout);
    const params = { argv: ["python3", "-", this.name], timeout_ms: START_MS };
    const started = await this.box.withConnection((link) => runAttached(link, params, script, new Output()))
      .catch((error: unknown) => {
        if (!(error instanceof SandboxError) || error.code !== "NOT_STARTED") throw error;
        throw new SandboxError(`runCode needs python3 in the box: ${error.message}`, error.code, error.data);
      });
    const greeting = objectIn(started.stdout.trimEnd().split("\n").pop() ?? ""); // sitecustomize may print first
    if (greeting.version === VERSION) return greeting.session;
    const cause = started.stderr.slice(-2000);
    throw new SandboxError(`the interpreter did not start (status ${started.exitCode}): ${cause}`);
  }

  /** In a new session, if it is given the command for one. Gives false if the code was never taken. */
  async #exchange(opening: unknown, data: Uint8Array, answer: Answer): Promise<boolean> {
    const session = this.#session ?? (await this.box.take());
    this.#session = undefined;
    try {
      if (opening !== undefined) {
        const response = await session.response("exec", { argv: opening, stdin: true });
        this.#command = resultOf<{ command: number }>(response).command;
      }
      if ((await this.#converse(session, data, answer)) && !this.box.closed) this.#session = session;
    } finally {
      if (!this.#session) session.close();
    }
    return answer.done;
  }

  /** Gives whether the session can be used again. */
  async #converse(session: Connection, data: Uint8Array, answer: Answer): Promise<boolean> {
    let patience = (answer.options.timeoutMs ?? Infinity) + PATIENCE_MS;
    let sent = 0;
    let maySend = true;
    while (!answer.done) {
      if (maySend && sent < data.length) {
        session.send("stdin", { command: this.#command, data: encodeData(data.subarray(sent, sent + STDIN_BYTES)) });
        sent += STDIN_BYTES;
        maySend = false;
      }
      // Time in the caller's callbacks is not the interpreter's, so only the waits are counted.
      const before = performance.now();
      let message: Message;
      try {
        message = await session.receive(answer.options.signal, before + patience);
      } catch (error) {
        if (!(error instanceof SandboxError) || error.code !== "TIMEOUT") throw error;
        answer.fail("TimeoutError", "The interpreter does not answer. It may be busy with another client.");
        return false;
      }
      patience -= performance.now() - before;
      if (message.method === "exit" || (message.method === undefined && message.error)) {
        if (answer.started) answer.fail("InterpreterExit", "The interpreter was ended, and its state is lost.");
        return false;
      }
      if (message.method === undefined) {
        maySend = true;
      } else if (message.method === "note" && answer.started) {
        answer.execution.notes.push(message.params.message);
      } else if (message.method === "output" && message.params.stream === "stdout") {
        await answer.add(Buffer.from(message.params.data, "base64"));
      }
    }
    return true;
  }
}
