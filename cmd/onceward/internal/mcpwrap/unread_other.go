//go:build !linux

package mcpwrap

import "io"

// unreadCounter counts nothing, since only Linux tells a writer what its reader has taken.
func unreadCounter(io.Reader, io.Writer) func() int64 { return func() int64 { return 0 } }
