package model

import (
	"math"
	"time"
)

// span is a time or a token that is known only to lie between low and high, inclusive. The zero
// span means that the value is unset.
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

// pin replaces s with a value that an answer showed, and reports whether that value was within s.
func (s *span) pin(seen span) bool {
	possible := s.low <= seen.low && seen.high <= s.high
	*s = seen
	return possible
}

// assumeAtMost narrows two spans on the assumption that a <= b-gap, and reports whether that is
// possible.
func assumeAtMost(a, b *span, gap int64) bool {
	a.high, b.low = min(a.high, b.high-gap), max(b.low, a.low+gap)
	return !a.empty() && !b.empty()
}
