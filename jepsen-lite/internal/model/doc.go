// Package model is the store's contract as a sequential specification, and the
// search, with Porcupine, for an order of a history that it allows. It is
// written from docs/contract.md, and shares no code with the engine.
//
// Time is no free choice of the search. Each answer says at what time it held,
// and deadlines follow from those times, so a record can be missing only if its
// TTL has run out by the store's own word. Whether that word is near the truth
// is another check's business.
//
// A write with no answer may take effect at any time after it was sent, or
// never. Its times and its token are kept as ranges, which later answers narrow,
// and which the first answer to show the record must fall within.
package model
