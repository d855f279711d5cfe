//go:build unix && !linux

package launch

import "syscall"

// attributes keep the terminal's signals from a node.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
