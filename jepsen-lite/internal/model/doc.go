// Package model states the store's contract as a sequential specification, and uses Porcupine to
// search for an order of a history's operations that the specification allows. It is written from
// docs/contract.md and shares no code with the engine, so that one bug cannot be in both.
//
// The search is not free to choose times. Each answer carries the store's time, and deadlines
// follow from those times, so a record may be missing only if its TTL has run out by the store's
// own clock. Package check verifies separately that this clock is close to real time.
//
// A write with no answer may take effect at any time after it was sent, or never. The model keeps
// its times and its token as ranges. Later answers narrow those ranges, and the first answer that
// shows the record must fall within them.
//
// To read the package, start with the contract's rules in rules.go. Then step.go applies one
// operation to a state, and search.go drives the search.
package model
