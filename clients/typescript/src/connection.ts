/** JSON-RPC to one box. Each operation has a connection to itself, so closing that connection cancels it. */
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { SandboxError, SandboxNotFoundError } from "./errors.js";

const PROTOCOL = 1;
const SPARE_CONNECTIONS = 4;
const ERROR_NAMES = [undefined, "SYSTEM", "NOT_STARTED", "NO_COMMAND", "PAUSED", "ENDED", "REFUSED"];
export const STDIN_BYTES = 1 << 16;

export type Text = string | { base64: string };
export interface Piece { stream: "stdout" | "stderr"; data: string }
export interface Status { exit_code: number; signal: number | null; timed_out: boolean }
export interface Response {
  method?: undefined;
  id: number | null;
  result?: unknown;
  error?: { code: number; message: string; data?: Record<string, unknown> };
}
export type Message =
  | Response
  | { method: "output"; params: Piece }
  | { method: "note"; params: { message: string } }
  | { method: "exit"; params: Status };

export function bytesOf(data: string | Uint8Array): Uint8Array {
  return typeof data === "string" ? Buffer.from(data) : data;
}

export function encodeData(data: Uint8Array): string {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64");
}

export function decodeText(text: Text): string {
  return typeof text === "string" ? text : Buffer.from(text.base64, "base64").toString();
}

export function milliseconds(timeoutMs: number | undefined): number | undefined {
  if (timeoutMs === undefined || timeoutMs === Infinity) return undefined;
  if (!(timeoutMs > 0)) throw new RangeError(`timeoutMs must be above zero, or left out for no limit: ${timeoutMs}`);
  return Math.ceil(timeoutMs);
}

export function resultOf<T>({ result, error }: Response): T {
  if (!error) return result as T;
  const name = ERROR_NAMES[error.code];
  if (name === "ENDED") throw new SandboxNotFoundError(error.message);
  throw new SandboxError(error.message, name === "SYSTEM" ? String(error.data?.name) : name, error.data);
}

/** Splits a stream of text at its newlines. */
export class Lines {
  partial = "";

  add(text: string): string[] {
    const lines = text.split("\n");
    lines[0] = this.partial + lines[0];
    this.partial = lines.pop() ?? "";
    return lines;
  }
}

/** It holds the process open only while it is waiting, and reads no further ahead than the socket's buffer. */
export class Connection {
  readonly #box: Box;
  readonly #socket: Socket;
  readonly #splitter = new Lines();
  #lines: string[] = [];
  #lastId = 0;
  #wake?: () => void;

  private constructor(box: Box, socket: Socket) {
    this.#box = box;
    this.#socket = socket;
    const wake = () => this.#wake?.();
    this.#socket.setEncoding("utf8").on("readable", wake).on("close", wake).on("error", wake).unref();
  }

  /** By way of its directory, since a socket's address is limited to 107 bytes. */
  static async open(box: Box): Promise<Connection> {
    let directory: number | undefined;
    try {
      directory = openSync(dirname(box.socketPath), "r");
      const socket = connect(`/proc/self/fd/${directory}/${basename(box.socketPath)}`);
      await once(socket, "connect");
      return new Connection(box, socket);
    } catch (error) {
      const { code } = error as { code?: string };
      if (code === "ENOENT" || code === "ECONNREFUSED" || code === "ECONNRESET") throw box.ended();
      if (code !== "EAGAIN") throw error;
    } finally {
      if (directory !== undefined) closeSync(directory);
    }
    await sleep(10); // the box's queue of new connections is full
    return Connection.open(box);
  }

  close(): void {
    this.#socket.destroy();
  }

  send(method: string, params: object): void {
    this.#socket.write(JSON.stringify({ jsonrpc: "2.0", id: ++this.#lastId, method, params }) + "\n");
  }

  /** The next notification, or the response to the last request. `deadline` is a time of performance.now. */
  async receive(signal?: AbortSignal, deadline = Infinity): Promise<Message> {
    for (;;) {
      signal?.throwIfAborted();
      const line = this.#lines.shift();
      if (line !== undefined) {
        const message = JSON.parse(line) as Message;
        if (message.method !== undefined || (message.id ?? this.#lastId) === this.#lastId) return message;
        continue;
      }
      if (performance.now() >= deadline) throw new SandboxError("the time to wait has run out", "TIMEOUT");
      const text = this.#socket.read() as string | null;
      if (text !== null) this.#lines = this.#splitter.add(text);
      else if (this.#socket.destroyed) throw this.#box.ended();
      else await this.#sleep(signal, deadline);
    }
  }

  async #sleep(signal: AbortSignal | undefined, deadline: number): Promise<void> {
    const wake = () => this.#wake?.();
    const timer = deadline === Infinity ? undefined : setTimeout(wake, Math.min(deadline - performance.now(), 1 << 30));
    signal?.addEventListener("abort", wake);
    this.#socket.ref();
    await new Promise<void>((resolve) => { this.#wake = resolve; });
    this.#socket.unref();
    signal?.removeEventListener("abort", wake);
    clearTimeout(timer);
  }

  async response(method: string, params: object, signal?: AbortSignal, deadline?: number): Promise<Response> {
    signal?.throwIfAborted();
    this.send(method, params);
    for (;;) {
      const message = await this.receive(signal, deadline);
      if (message.method === undefined) return message;
    }
  }
}

/** The connections to one box. It keeps one open, so that the box counts as in use. */
export class Box {
  closed = false;
  #spare: Connection[] = [];

  private constructor(readonly name: string, readonly socketPath: string) {}

  static async open(description: { name: string; socket?: Text; protocol?: number }): Promise<Box> {
    const box = new Box(description.name, decodeText(description.socket ?? ""));
    if (!box.socketPath) throw box.ended();
    if (description.protocol !== PROTOCOL) {
      throw new SandboxError(`the box speaks protocol ${description.protocol}, and this client ${PROTOCOL}; ` +
        "install the client that came with this sentry-box");
    }
    box.#keep(await box.take());
    return box;
  }

  ended(): SandboxNotFoundError {
    return new SandboxNotFoundError(`the box "${this.name}" has ended`);
  }

  async take(): Promise<Connection> {
    if (this.closed) throw new SandboxNotFoundError(`the box "${this.name}" has been closed`);
    return this.#spare.pop() ?? Connection.open(this);
  }

  #keep(connection: Connection): void {
    if (this.closed || this.#spare.length >= SPARE_CONNECTIONS) connection.close();
    else this.#spare.push(connection);
  }

  /** If `use` throws, the connection is closed, which kills any command that it has started. */
  async withConnection<T>(use: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = await this.take();
    try {
      const value = await use(connection);
      this.#keep(connection);
      return value;
    } catch (error) {
      await this.take().then((spare) => this.#keep(spare), () => undefined);
      connection.close();
      throw error;
    }
  }

  async call<T>(method: string, params: object = {}, signal?: AbortSignal, deadline?: number): Promise<T> {
    return resultOf(await this.withConnection((connection) => connection.response(method, params, signal, deadline)));
  }

  close(): void {
    this.closed = true;
    for (const connection of this.#spare.splice(0)) connection.close();
  }
}
