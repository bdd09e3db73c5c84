/** What the client throws. */

export class SandboxError extends Error {
  override name = "SandboxError";

  /**
   * @param code Linux's name for a call that failed, such as "ENOENT", or the protocol's, such as "PAUSED".
   * @param data The protocol's details, if it sent any.
   */
  constructor(message: string, readonly code?: string, readonly data: Record<string, unknown> = {}) {
    super(message);
  }
}

/** The box has ended, or there never was one of that name. */
export class SandboxNotFoundError extends SandboxError {
  override name = "SandboxNotFoundError";

  constructor(message: string) {
    super(message, "ENDED");
  }
}
