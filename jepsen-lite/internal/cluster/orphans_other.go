//go:build unix && !linux

package cluster

import "syscall"

// dieWithParent can do nothing on this system.
func dieWithParent(*syscall.SysProcAttr) {}
