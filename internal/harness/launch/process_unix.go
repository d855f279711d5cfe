//go:build unix

package launch

import "syscall"

func (p *Process) setAttributes(attr *syscall.SysProcAttr) {
	attr.Setpgid = !p.opts.ShareGroup
	dieWithParent(attr, p.opts.KillSignal)
}

// signalGroup sends signal to the process and, if it has a group of its own, to its children.
func (p *Process) signalGroup(signal syscall.Signal) error {
	if p.opts.ShareGroup {
		return p.Signal(signal)
	}
	return syscall.Kill(-p.PID(), signal)
}

// SetPaused suspends the process, or lets it continue.
func (p *Process) SetPaused(paused bool) error {
	if paused {
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}
