// Package api is the contract of onceward: its operations, records, outcomes,
// errors and limits, and the [Store] on which they are called.
//
// A Store comes from engine.Open (embedded), raftfsm.Open (one node of a
// cluster) or client.Dial (over HTTP), and behaves the same on all three.
//
// While a key's record exists, at most one result is committed for it, and the
// key is never granted a second time unless its holder released it or a caller
// deliberately took it over. An answer that was returned survives crashes,
// power loss and the loss of any minority of nodes. Every operation but
// [Store.List] is linearizable.
//
// Only the outcome [Claimed] permits a side effect. A refusal is an [Outcome],
// not an error; an [Error] says whether the operation may have taken effect.
package api
