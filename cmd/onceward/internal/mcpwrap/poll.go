package mcpwrap

import "time"

const (
	firstPollPause   = 20 * time.Microsecond
	longestPollPause = 10 * time.Millisecond
)

// poll calls done at growing intervals, and reports whether it returned true within timeout. The
// last call comes after the timeout, so that we do not miss a change while this process was
// stalled.
//
// It is for changes that the operating system sends no event for: a pipe being read, or a process
// group ending.
func poll(timeout time.Duration, done func() bool) bool {
	deadline := time.Now().Add(timeout)
	for pause := firstPollPause; ; pause = min(2*pause, longestPollPause) {
		expired := time.Now().After(deadline)
		if ok := done(); ok || expired {
			return ok
		}
		time.Sleep(pause)
	}
}
