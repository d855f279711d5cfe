package once

// SetMaxSorted lowers the number of keys that a worker sorts at once, until restore is called.
func SetMaxSorted(n int) (restore func()) {
	usual := maxSorted
	maxSorted = n
	return func() { maxSorted = usual }
}
