//go:build !linux

package mcpwrap

import "io"

// unreadCounter returns a function that always gives zero, so an answer counts as read once it is
// written. We can ask how much is unread only on Linux.
func unreadCounter(io.Reader, io.Writer) func() int64 { return func() int64 { return 0 } }
