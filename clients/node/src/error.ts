/** The type of every error that this package throws. */
export class NivisError extends Error {
  override readonly name = "NivisError";

  /**
   * @param code For programs: the code of the server that refused, or else the client's own
   *   `invalid_input`, `closed` or `unavailable`.
   */
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export const invalid = (detail: string): NivisError => new NivisError("invalid_input", detail);

export const closed = (): NivisError => new NivisError("closed", "this client was closed; connect again");

export const timedOut = (name: string, timeoutMs: number, cause: string): NivisError =>
  new NivisError("unavailable", `got no ID of ${JSON.stringify(name)} within ${timeoutMs} ms: ${cause}`);

export const messageOf = (error: unknown): string =>
  // When every address of a host refuses, the error has no message of its own.
  error instanceof AggregateError ? messageOf(error.errors[0]) : error instanceof Error ? error.message : String(error);
