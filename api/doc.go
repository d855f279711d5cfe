// Package api is the contract of onceward: its operations, records, outcomes, errors and limits,
// and the [Store] on which they are called.
//
// A Store comes from engine.Open (embedded), raftfsm.Open (one node of a cluster) or client.Dial
// (over HTTP), and behaves the same on all three.
//
// While a key has a record, it gets at most one result, and it is granted a second time only after
// a release or an explicit takeover. An answer survives a crash, a power cut and the loss of a
// minority of the nodes. Every operation but [Store.List] is linearizable.
//
// Only the outcome [Claimed] permits a side effect. A refusal is an [Outcome] and not an error. An
// [Error] says whether the operation may have taken effect.
package api
