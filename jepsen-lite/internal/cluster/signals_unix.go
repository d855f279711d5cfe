//go:build unix

package cluster

import (
	"os"
	"syscall"
)

func setPaused(p *os.Process, paused bool) error {
	if paused {
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}

// processAttributes keeps Ctrl-C, which is for the harness, from the nodes.
func processAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attributes)
	return attributes
}
