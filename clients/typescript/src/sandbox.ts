/// <reference lib="esnext.disposable" preserve="true" />
/** A box: making, finding and ending it. */
import { resolve } from "node:path";

import { Context, type Execution, type RunCodeOptions } from "./code.js";
import { checkKeys, type CommandInfo, Commands } from "./commands.js";
import { Box, decodeText, type Text } from "./connection.js";
import { SandboxError, SandboxNotFoundError } from "./errors.js";
import { Files } from "./files.js";
import { CommandLine, type OptionValue, wordsOf } from "./options.js";
import { Program } from "./program.js";

export interface ConnectOptions {
  /** What runs a command that is given as a string. By default, /bin/sh. */
  shell?: string;
  /** The path of sentry-box, in place of $SENTRY_BOX or the PATH. */
  program?: string;
}

/**
 * Each other property is an option of `sentry-box create`: `allowNet: ["pypi.org"]` is `--allow-net pypi.org`. An array
 * repeats the option, true gives a switch, and a name that ends in Ms gives a duration in milliseconds.
 */
export interface SandboxOptions extends ConnectOptions {
  /** The host's directory to make the box in, in place of the current one. */
  cwd?: string;
  /** Whether the box outlives this object and this process. Its idle timeout still ends it. */
  keep?: boolean;
  [option: string]: OptionValue;
}

/** As `sentry-box inspect --json` gives it. A box that does not answer has only `name` and `state`. */
export interface SandboxInfo {
  name: string;
  state: string;
  socket?: Text;
  protocol?: number;
  workdir?: Text;
  limits?: Record<string, number | null>;
  usage?: Record<string, number>;
  commands?: CommandInfo[];
  [member: string]: unknown;
}

export interface ProcessInfo {
  pid: number;
  ppid: number;
  uid: number;
  state: string;
  name: Text;
  argv: Text[];
  command: number | null;
}

export interface Selection { only?: string | string[]; exclude?: string | string[] }
export interface Change { path: string; change: "added" | "modified" | "deleted"; [member: string]: unknown }

function selected({ only = [], exclude = [] }: Selection): string[] {
  return [
    ...wordsOf("only", only).map((path) => `--only=${path}`),
    ...wordsOf("exclude", exclude).map((path) => `--except=${path}`),
  ];
}

export class Sandbox {
  readonly name: string;
  readonly sandboxId: string;
  readonly workdir: string;
  readonly files: Files;
  readonly commands: Commands;
  readonly run: Commands["run"];
  /** What sentry-box said as it made the box, such as which files it withholds. */
  readonly notes: string[] = [];
  readonly #box: Box;
  readonly #program: Program;
  readonly #keep: boolean;
  readonly #shell: string;
  #variables = new Map<string, string>(); // a fork needs the secrets among them
  readonly #contexts = new Map<string, Context>();

  private constructor(box: Box, program: Program, info: SandboxInfo, keep: boolean, shell = "/bin/sh") {
    if (!(box instanceof Box)) throw new TypeError("write `await Sandbox.create()`, not `new Sandbox()`");
    this.#box = box;
    this.#program = program;
    this.#keep = keep;
    this.#shell = shell;
    this.name = this.sandboxId = box.name;
    this.workdir = decodeText(info.workdir ?? "/");
    this.files = new Files(box, program, this.workdir);
    this.commands = new Commands(box, shell, this.workdir);
    this.run = this.commands.run.bind(this.commands);
  }

  /** A new box. It ends on `close`, at the end of an `await using`, or with this process. */
  static async create({ cwd, keep = false, shell, program: path, ...options }: SandboxOptions = {}): Promise<Sandbox> {
    const line = new CommandLine(options);
    return Sandbox.#start(new Program(path, cwd), ["create", ...line.arguments], line.variables, keep, shell);
  }

  /** A new box that goes on from a snapshot. It has only the grants, hosts and secrets that `options` give. */
  static restore(path: string, options: SandboxOptions = {}): Promise<Sandbox> {
    return Sandbox.create({ ...options, restore: resolve(path) });
  }

  static async #start(
    program: Program, words: string[], variables: Map<string, string>, keep: boolean, shell?: string,
  ): Promise<Sandbox> {
    const owner = keep ? [] : [`--owner=${process.pid}`];
    const made = await program.run([...words, "--json", ...owner], variables);
    const info = JSON.parse(made.stdout) as SandboxInfo;
    const sandbox = new Sandbox(await Box.open(info), program, info, keep, shell);
    sandbox.#variables = variables;
    sandbox.notes.push(...made.stderr.split("\n").filter(Boolean));
    return sandbox;
  }

  /** A box that exists. Closing this object leaves it running. */
  static async connect(name: string, options: ConnectOptions = {}): Promise<Sandbox> {
    const program = new Program(options.program);
    const info = await program.json<SandboxInfo>(["inspect", "--json", "--", name]).catch((error: unknown) => {
      throw error instanceof SandboxError && !error.code ? new SandboxNotFoundError(error.message) : error;
    });
    return new Sandbox(await Box.open(info), program, info, true, options.shell);
  }

  /** This user's boxes. */
  static list(options: Pick<ConnectOptions, "program"> = {}): Promise<SandboxInfo[]> {
    return new Program(options.program).json(["ls", "--json"]);
  }

  #context(name = "default"): Context {
    const context = this.#contexts.get(name) ?? new Context(this.#box, this.#program, name);
    this.#contexts.set(name, context);
    return context;
  }

  #closeSessions(): void {
    for (const context of this.#contexts.values()) context.close();
  }

  /** Runs Python in an interpreter that keeps its state. Code that fails throws nothing: see `error`. */
  async runCode(code: string, options: RunCodeOptions = {}): Promise<Execution> {
    checkKeys(options, ["timeoutMs", "context", "onResult", "signal"]);
    return this.#context(options.context).ask({ code }, options);
  }

  /** Gives runCode a fresh interpreter. */
  async restartCodeContext(context?: string): Promise<void> {
    await this.#context(context).ask({ restart: true }, {});
  }

  /** Its state, its limits and their use. */
  getInfo(): Promise<SandboxInfo> {
    return this.#box.call("inspect");
  }

  async isRunning(): Promise<boolean> {
    return (await this.getInfo().catch(unlessEnded))?.state === "running";
  }

  async ps(): Promise<ProcessInfo[]> {
    return (await this.#box.call<{ processes: ProcessInfo[] }>("ps")).processes;
  }

  /** Publishes a port of the guest on the host's loopback. Gives its address, as in "127.0.0.1:40123". */
  async getHost(port: number): Promise<string> {
    const published = await this.#box.call<{ host_address: string; host_port: number }>("port", { guest_port: port });
    const address = published.host_address;
    return `${address.includes(":") ? `[${address}]` : address}:${published.host_port}`;
  }

  /** What `apply` would write to the host, as a patch. */
  async diff(selection: Selection = {}): Promise<string> {
    return (await this.#program.run(["diff", ...selected(selection), this.name])).stdout;
  }

  /** The same as a list. */
  async changes(selection: Selection = {}): Promise<Change[]> {
    return (await this.#program.json<{ changes: Change[] }>(["diff", "--json", ...selected(selection), this.name]))
      .changes;
  }

  /** Writes the guest's changes to the host's files. */
  async apply(selection: Selection = {}): Promise<{ applied: number; skipped: string[] }> {
    return this.#program.json(["apply", "--json", ...selected(selection), this.name]);
  }

  /** Saves the box, with its processes and the state of runCode, in a directory of the host. It runs on. */
  async snapshot(path: string): Promise<void> {
    await this.#program.run(["snapshot", this.name, resolve(path)]);
  }

  /** A copy of the box as it is now, with the same options. From here on the two share nothing. */
  async fork(options: { name?: string; keep?: boolean } = {}): Promise<Sandbox> {
    const words = ["fork", ...(options.name ? [`--name=${options.name}`] : []), this.name];
    return Sandbox.#start(this.#program, words, this.#variables, options.keep ?? false, this.#shell);
  }

  async pause(): Promise<void> {
    await this.#box.call("pause");
    this.#closeSessions(); // so that runCode is refused, as run is
  }

  async resume(): Promise<void> {
    await this.#box.call("resume");
  }

  /** Ends the box, after saving its `changes` if it has that option. It is no error if it has ended. */
  async kill(): Promise<void> {
    if (this.#keep) this.#box.closed = false; // closing this object has left the box running
    try {
      await this.#box.call("remove").catch(unlessEnded);
    } finally {
      this.#disconnect();
    }
  }

  /** Ends a box that this object has made, unless `keep` was set. Otherwise it only disconnects. */
  async close(): Promise<void> {
    if (this.#keep) this.#disconnect();
    else await this.kill();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #disconnect(): void {
    this.#closeSessions();
    this.#box.close();
  }
}

function unlessEnded(error: unknown): undefined {
  if (!(error instanceof SandboxNotFoundError)) throw error;
}
