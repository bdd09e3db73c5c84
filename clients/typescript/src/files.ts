/** The guest's files. A call that fails throws a SandboxError with Linux's code, such as "ENOENT". */
import { type Box, bytesOf, decodeText, encodeData, type Text } from "./connection.js";
import { SandboxError } from "./errors.js";
import type { Program } from "./program.js";

const PIECE_BYTES = 1 << 20;
const READ_BYTES_MAX = 1 << 30; // a sparse file costs the guest nothing

export interface FileOptions {
  /** Acts in place of the box's user. */
  user?: string | number;
}

export interface WriteOptions extends FileOptions {
  append?: boolean;
  mode?: number;
}

export interface EntryInfo {
  name: string;
  path: string;
  type: "file" | "dir" | "symlink" | "other";
  size: number;
  mode: number;
  uid: number;
  gid: number;
  modifiedTime: Date;
  symlinkTarget?: string;
}

interface Entry extends Pick<EntryInfo, "size" | "mode" | "uid" | "gid"> {
  name: Text;
  type: "file" | "directory" | "symlink" | "other";
  mtime_ms: number;
  target?: Text;
}

function entryOf({ name, type, size, mode, uid, gid, mtime_ms, target }: Entry, path: string): EntryInfo {
  return {
    name: decodeText(name), path, type: type === "directory" ? "dir" : type, size, mode, uid, gid,
    modifiedTime: new Date(mtime_ms), symlinkTarget: target && decodeText(target),
  };
}

/** Unlike path.join, it leaves ".." and a trailing "/." as they are. */
function within(directory: string, path: string): string {
  return path.startsWith("/") ? path : `${directory.replace(/\/$/, "")}/${path}`;
}

/** A relative path is taken from the box's working directory. */
export class Files {
  readonly #box: Box;
  readonly #program: Program;
  readonly #workdir: string;

  /** @internal */
  constructor(box: Box, program: Program, workdir: string) {
    this.#box = box;
    this.#program = program;
    this.#workdir = workdir;
  }

  #call<T>(method: string, path: string, { user }: FileOptions, params: object = {}): Promise<T> {
    return this.#box.call(`files.${method}`, { path, user: user?.toString(), ...params });
  }

  /** The file's bytes, a piece at a time. */
  async *stream(path: string, options: FileOptions = {}): AsyncGenerator<Uint8Array> {
    for (let offset = 0, eof = false; !eof;) {
      const piece = await this.#call<{ data: string; eof: boolean }>("read", path, options, { offset });
      const data = Buffer.from(piece.data, "base64");
      offset += data.length;
      eof = piece.eof;
      if (data.length > 0) yield data;
    }
  }

  /** The whole file, of at most 1 GiB. As text it must be UTF-8. */
  read(path: string, options?: FileOptions & { format?: "text" }): Promise<string>;
  read(path: string, options: FileOptions & { format: "bytes" }): Promise<Uint8Array>;
  async read(path: string, options: FileOptions & { format?: string } = {}): Promise<string | Uint8Array> {
    const { format = "text" } = options;
    if (format !== "text" && format !== "bytes") {
      throw new TypeError(`format is "text" or "bytes", not "${format}"; for pieces, use stream`);
    }
    const pieces: Uint8Array[] = [];
    let size = 0;
    for await (const piece of this.stream(path, options)) {
      pieces.push(piece);
      size += piece.length;
      if (size > READ_BYTES_MAX) throw new SandboxError(`"${path}" has over 1 GiB; use stream or download`, "EFBIG");
    }
    const content = Buffer.concat(pieces);
    return format === "bytes" ? content : new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(content);
  }

  /** Makes or replaces a file, and makes the directories above it. */
  async write(
    path: string, data: string | Uint8Array | ArrayBuffer | AsyncIterable<string | Uint8Array>,
    options: WriteOptions = {},
  ): Promise<void> {
    const whole = data instanceof ArrayBuffer ? new Uint8Array(data) : data;
    const chunks = typeof whole === "string" || whole instanceof Uint8Array ? [whole] : whole;
    let append = options.append ?? false;
    const put = async (piece: Uint8Array, mode?: number) => {
      await this.#call("write", path, options, { data: encodeData(piece), append, mode, parents: true });
      append = true;
    };
    // The mode comes with the last piece, since it may forbid writing. Until then a file that has one is private.
    let held: Uint8Array | undefined;
    for await (const chunk of chunks) {
      const bytes = bytesOf(chunk);
      for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
        if (held) await put(held, options.mode === undefined ? undefined : 0o600);
        held = Buffer.from(bytes.subarray(start, start + PIECE_BYTES)); // the source may reuse its buffer
      }
    }
    await put(held ?? new Uint8Array(), options.mode);
  }

  /** A directory's entries, by name. */
  async list(path = ".", options: FileOptions = {}): Promise<EntryInfo[]> {
    const { entries } = await this.#call<{ entries: Entry[] }>("list", path, options);
    const found = entries.map((entry) => entryOf(entry, within(path, decodeText(entry.name))));
    return found.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async getInfo(path: string, options: FileOptions & { follow?: boolean } = {}): Promise<EntryInfo> {
    return entryOf(await this.#call("stat", path, options, { follow: options.follow }), path);
  }

  async exists(path: string, options: FileOptions = {}): Promise<boolean> {
    try {
      await this.#call("stat", path, options);
      return true;
    } catch (error) {
      if (error instanceof SandboxError && (error.code === "ENOENT" || error.code === "ENOTDIR")) return false;
      throw error;
    }
  }

  /** Makes those above it too. It is no error if it exists. */
  async makeDir(path: string, options: FileOptions & { mode?: number } = {}): Promise<void> {
    await this.#call("mkdir", path, options, { mode: options.mode, parents: true });
  }

  /** Removes a file, or a directory with all that it holds. */
  async remove(path: string, options: FileOptions = {}): Promise<void> {
    await this.#call("remove", path, options, { recursive: true });
  }

  async rename(oldPath: string, newPath: string, options: FileOptions = {}): Promise<void> {
    await this.#call("rename", oldPath, options, { to: newPath });
  }

  /** Copies a file or a tree into the box, as `sentry-box cp` does. */
  async upload(hostPath: string, path: string): Promise<void> {
    await this.#program.run(["cp", within(process.cwd(), hostPath), this.#operand(path)]);
  }

  /** Copies a file or a tree out of the box. Nothing lands outside `hostPath`. */
  async download(path: string, hostPath: string): Promise<void> {
    await this.#program.run(["cp", this.#operand(path), within(process.cwd(), hostPath)]);
  }

  #operand(path: string): string {
    return `${this.#box.name}:${within(this.#workdir, path)}`;
  }
}
