//go:build unix && !linux

package launch

import "syscall"

// dieWithParent does nothing, because only Linux is asked to end orphans.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
