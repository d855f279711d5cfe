// Package api is the contract of onceward: its operations, records, outcomes,
// errors and limits, and the [Store] on which they are called.
//
// A Store comes from engine.Open (embedded), raftfsm.Open (one node of a
// cluster) or client.Dial (over HTTP), and behaves the same on all three.
//
// For as long as a key has a record, it gets one result at most, and a second
// grant only after a release or an explicit takeover. No crash, power cut or
// lost minority of nodes takes an answer back. Operations are linearizable,
// except [Store.List].
//
// Only the outcome [Claimed] permits a side effect. A refusal is an [Outcome],
// not an error; an [Error] says whether the operation may have taken effect.
package api
