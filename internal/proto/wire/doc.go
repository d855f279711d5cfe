// Package wire is the protobuf form of operations and results, which the
// client, the server and the Raft log share.
//
// Requests are read strictly. A field that the reader does not know may be a
// guard that the writer relies on, so it is refused rather than skipped.
// Replies are read leniently, so that servers can add to them.
package wire

// ContentType is the media type of a [Batch] or [Results] over HTTP.
const ContentType = "application/x-protobuf"
