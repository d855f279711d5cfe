// Checks of the options that users give. JavaScript callers have no compiler to make them.

/** Refuses an unknown option, because a misspelt one would leave its default in force unnoticed. */
export function checkNoOthers(others: object): void {
  const [name] = Object.keys(others);
  if (name !== undefined) throw new TypeError(`${name}: there is no such option`);
}

export function checkDuration(name: string, ms: number | undefined, least: number, most: number): void {
  if (ms !== undefined && !(Number.isFinite(ms) && ms >= least && ms <= most)) {
    throw new TypeError(`${name}: must be a number of milliseconds, from ${least} to ${most}`);
  }
}

/** Checks the type of each of the options that is given. */
export function checkType(type: "string" | "boolean" | "function", options: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && typeof value !== type) throw new TypeError(`${name}: must be a ${type}`);
  }
}
