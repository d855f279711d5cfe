// Package disk holds what the engine and a cluster node both do to cope with a disk that can lose
// power, fill up, fail or damage its data.
//
//   - [Create], [Replace], [Rename], [MkdirAll] and [SyncDir] change files so that the change
//     survives a power loss.
//   - [Fatal] records a store's first fatal error. The store answers nothing after that, but the
//     process that hosts it keeps running.
//   - [HighWater] detects a database that has lost entries which it had already synced.
//   - [Space] reports when a disk is too full to accept new keys.
//
// Package datadir locks and identifies a data directory, and package lsm opens Pebble.
package disk
