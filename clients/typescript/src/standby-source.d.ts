/** The program of standby-thread.ts and all that it imports. embed-standby.js writes it. */
declare const source: string;
export default source;
