//go:build !linux

package mcpwrap

import "io"

// hasUnread reports false, since only Linux tells a writer what its reader has taken.
func hasUnread(io.Writer) bool { return false }
