// Package bench measures a store's throughput and latency. It is what `onceward bench` runs, and
// docs/bench.md describes it for users.
//
// A run checks every answer, so its figures never come from a store that is fast but wrong.
//
// A run can be aimed at a store that is in use, at no cost but the load. It writes only to a random
// namespace of its own, and its records expire soon after it. Open records never expire, so the run
// releases them however it ends.
package bench
