// Package backup reads and writes the format of a backup. A backup holds the keys and values of one
// state of the store, in key order. It is a stream, which is verified as it is read.
//
//	backup = "onceward backup 1\n" head pairs* end
//	frame  = kind:1 length:4 payload sum:32
//
// The head, the pairs and the end are frames, and the numbers are sizes in bytes. The payloads of
// the head and the end are JSON. A payload of pairs has keys and values in turn, each after its
// length as a varint.
//
// A frame's sum is the SHA-256 of everything before it except the earlier sums, so a reader notices
// a frame that was changed, moved or left out. It notices a truncated backup by the missing end.
package backup

import (
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
)

// durationsAsNanoseconds is how the format stores a duration. go-json-experiment/json v1.27.2 has
// no default form for one (arshal_time.go:56, https://go.dev/issue/71631).
var durationsAsNanoseconds = jsonv1.FormatDurationAsNano(true)

const (
	opening = "onceward backup "
	version = "1\n"

	headFrame, pairsFrame, endFrame = 'h', 'p', 'e'

	frameHeader     = 1 + 4
	frameBytes      = 256 << 10 // the writer ends a frame of pairs once it is this large
	maxPayloadBytes = 4 << 20   // keeps a damaged length from causing a huge allocation
)

// Head identifies the state that a backup holds: the store's id, the index of the last log entry
// that was applied, and the store's time.
type Head struct {
	Cluster string    `json:"cluster"`
	Index   uint64    `json:"index"`
	Now     time.Time `json:"now"`

	// ClockGap is how far the wall clock was ahead of the store's time, in nanoseconds.
	ClockGap time.Duration `json:"clock_gap,omitzero"`
}

// End is the last frame. It counts the records in the backup.
type End struct {
	Records int `json:"records"`
}
