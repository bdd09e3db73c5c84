/** Turns properties into the options of `sentry-box create`. It has no list of them, so a new one needs no change. */

type Word = string | number;
export type OptionValue = Word | boolean | null | undefined | readonly Word[] | Readonly<Record<string, Word>>;

const PAIRS = ["ro", "rw", "cow", "publish", "forward"]; // those whose value may be A:B

function wordOf(key: string, value: unknown): string {
  if (typeof value !== "string" && typeof value !== "number") {
    throw new TypeError(`${key} takes strings or numbers, not ${typeof value}`);
  }
  return String(value);
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

export function wordsOf(key: string, value: unknown): string[] {
  if (isRecord(value) && PAIRS.includes(key)) {
    return Object.entries(value).map(([first, second]) => `${first}:${wordOf(key, second)}`);
  }
  return (Array.isArray(value) ? value : [value]).map((item) => wordOf(key, item));
}

/** Every user of the host can read a command line, so the values of variables and secrets go in `variables`. */
export class CommandLine {
  readonly arguments: string[] = [];
  readonly variables = new Map<string, string>();

  constructor(options: Record<string, OptionValue>) {
    for (const [key, value] of Object.entries(options)) {
      if (value === undefined || value === null || value === false) continue;
      const name = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
      if (name === "env" || name === "envs") {
        this.#addVariables(value);
      } else if (name === "secret" || name === "secrets") {
        this.#addSecrets(value);
      } else if (value === true) {
        this.arguments.push(`--${name}`);
      } else if (name.endsWith("-ms")) {
        this.arguments.push(`--${name.slice(0, -"-ms".length)}=${wordOf(key, value)}ms`);
      } else {
        this.arguments.push(...wordsOf(key, value).map((word) => `--${name}=${word}`));
      }
    }
  }

  #addVariables(value: OptionValue): void {
    if (isRecord(value)) {
      for (const [name, text] of Object.entries(value)) this.#addVariable(name, wordOf("env", text));
      return;
    }
    for (const setting of wordsOf("env", value)) {
      const equals = setting.indexOf("=");
      if (equals < 0) this.arguments.push(`--env=${setting}`);
      else this.#addVariable(setting.slice(0, equals), setting.slice(equals + 1));
    }
  }

  /** Under another name, since one such as PATH or HOME would act on sentry-box itself. */
  #addVariable(name: string, text: string): void {
    if (!name || name.includes("=")) throw new TypeError('the name of a variable must not be empty or hold "="');
    const carrier = `SENTRY_VALUE_${this.variables.size}`;
    this.variables.set(carrier, text);
    this.arguments.push(`--env-from=${name}=${carrier}`);
  }

  #addSecrets(value: OptionValue): void {
    const secrets: [string, string?][] = isRecord(value)
      ? Object.entries(value).map(([rule, text]) => [rule, wordOf("secret", text)])
      : wordsOf("secret", value).map((rule) => [rule]);
    for (const [rule, text] of secrets) {
      const name = /^([A-Za-z_]\w*)@[^=]+$/.exec(rule)?.[1];
      // A rule that is wrong may hold the value, so it is not quoted.
      if (!name) throw new TypeError('write a secret as "NAME@HOST", or with its value as { "NAME@HOST": value }');
      if (text !== undefined) {
        if ((this.variables.get(name) ?? text) !== text) {
          throw new TypeError(`the secret ${name} has two values; give each a name of its own`);
        }
        this.variables.set(name, text);
      }
      this.arguments.push(`--secret=${rule}`);
    }
  }
}
