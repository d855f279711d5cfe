//go:build !race

package launch

// Race reports whether this program was built with the race detector.
const Race = false
