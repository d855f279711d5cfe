package model

import (
	"math"
	"time"
)

// span is a time or a token that is known to lie in a closed range. The zero
// span is the exact value "none".
type span struct{ low, high int64 }

const unbounded = math.MaxInt64

func exactly[T ~int64 | ~uint64](value T) span { return span{int64(value), int64(value)} }

func atLeast(low int64) span { return span{low, unbounded} }

func (s span) plus(d time.Duration) span {
	return span{s.low + d.Microseconds(), s.high + d.Microseconds()}
}

func (s span) atMost(high int64) span { return span{s.low, min(s.high, high)} }

func later(a, b span) span { return span{max(a.low, b.low), max(a.high, b.high)} }

func (s span) empty() bool { return s.low > s.high }

// pin narrows s to a value that was seen, and reports whether it could have been.
func (s *span) pin(seen span) bool {
	possible := s.low <= seen.low && seen.high <= s.high
	*s = seen
	return possible
}

// assumeAtMost narrows two spans so that a <= b-gap, and reports whether that
// can be.
func assumeAtMost(a, b *span, gap int64) bool {
	a.high, b.low = min(a.high, b.high-gap), max(b.low, a.low+gap)
	return !a.empty() && !b.empty()
}
