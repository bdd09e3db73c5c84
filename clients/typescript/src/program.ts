/** Runs sentry-box, for what needs the caller's rights on the host. */
import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { resolve } from "node:path";

import { SandboxError } from "./errors.js";

export class Program {
  readonly #path: string;
  readonly #cwd: string;

  constructor(path?: string, cwd = ".") {
    const wanted = path || process.env.SENTRY_BOX || "sentry-box";
    this.#path = wanted.includes("/") ? resolve(wanted) : wanted;
    this.#cwd = resolve(cwd);
  }

  run(words: string[], variables: Iterable<[string, string]> = []): Promise<{ stdout: string; stderr: string }> {
    const options = { cwd: this.#cwd, env: { ...process.env, ...Object.fromEntries(variables) }, maxBuffer: 256 << 20 };
    return new Promise((succeed, fail) => {
      const child = execFile(this.#path, words, options, (error, stdout, stderr) => {
        if (!error) succeed({ stdout, stderr });
        else if (error.code === "ENOENT") fail(new SandboxError(this.#missing(), "ENOENT"));
        else fail(new SandboxError(stderr.trim() || error.message));
      });
      child.stdin?.end();
    });
  }

  async json<T>(words: string[]): Promise<T> {
    return JSON.parse((await this.run(words)).stdout) as T;
  }

  #missing(): string {
    if (!existsSync(this.#cwd)) return `there is no directory "${this.#cwd}"`;
    return `cannot find "${this.#path}"; put sentry-box on the PATH, or its path in SENTRY_BOX`;
  }
}
