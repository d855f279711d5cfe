// Package wire describes each operation (kinds.go), and encodes operations and results as protobuf.
// The client, the server and the Raft log all use this encoding.
//
// Requests are read strictly. A field that the reader does not know may be a condition that the
// writer relies on, so it is refused and not skipped. Replies are read leniently, so that servers
// can add to them.
package wire

// ContentType is the media type of a [Batch] or [Results] over HTTP.
const ContentType = "application/x-protobuf"
