// Package backup is the format of a backup: the keys and values of one state of
// the store, in order, as a stream that is checked while it is read.
//
//	backup = "onceward backup 1\n" head pairs* end
//	frame  = kind:1 length:4 payload sum:32
//
// The payload of the head, and of the end, is JSON. That of pairs is keys and
// values in turn, each after its length as a varint. A frame's sum is the SHA-256
// of all before it, apart from earlier sums, so no frame can be changed, moved or
// left out; and without the end, a backup is cut short.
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
	frameBytes      = 256 << 10 // a frame of pairs ends once it has this much
	maxPayloadBytes = 4 << 20
)

// Head says which state a backup is of.
type Head struct {
	Cluster string    `json:"cluster"`
	Index   uint64    `json:"index"`
	Now     time.Time `json:"now"`

	// ClockGap is how far the wall clock was ahead of the store's time, in nanoseconds.
	ClockGap time.Duration `json:"clock_gap,omitzero"`
}

// End follows the last pair.
type End struct {
	Records int `json:"records"`
}
