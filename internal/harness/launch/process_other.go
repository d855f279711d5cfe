//go:build !unix

package launch

import (
	"errors"
	"syscall"
)

func (p *Process) setAttributes(*syscall.SysProcAttr) {}

func (p *Process) signalGroup(syscall.Signal) error { return p.cmd.Process.Kill() }

// SetPaused always fails, because this system has no SIGSTOP.
func (p *Process) SetPaused(bool) error { return errors.New("this system cannot pause a process") }
