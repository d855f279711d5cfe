// Package bench measures a store's throughput and latency. It is what
// `onceward bench` runs.
//
// A run checks every answer, so a figure is never that of a store that is fast
// and wrong. It keeps to a random namespace of its own, its records expire soon
// after it, and however it ends it settles those that are open, which would
// never expire. So it can be aimed at a store that is in use, at the cost of the load.
package bench
