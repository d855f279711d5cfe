// The limits on sizes, queues and durations. Durations are in milliseconds.

export const MAX_RESULT_BYTES = 1 << 20;
export const MAX_NOTE_BYTES = 4 << 10;
/** The most that is stored of an error's text, in a note or in a result. */
export const MAX_LINE_BYTES = 1 << 10;
export const MAX_REPLY_BYTES = 16 << 20;
/** How deeply an input or a result may nest. This also stops at a value that contains itself. */
export const MAX_DEPTH = 500;

/** How many new calls a client has under way at once, and separately how many calls of holders. */
export const MAX_REQUESTS = 128;
export const MAX_WAITING_LOOKUPS = 1024;
/** How many more calls of each kind may wait for their turn. */
export const MAX_QUEUED = 65_536;
export const MAX_WITHDRAWALS = 4096;

export const DAY = 86_400_000;
export const MAX_TTL = 3650 * DAY;
