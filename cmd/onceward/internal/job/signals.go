package job

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
)

// StopSignals returns the signals that ask this process to stop. SIGHUP is left out if it is being
// ignored, as under nohup, because installing a handler would undo that both here and in every
// child.
func StopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// terminate sends SIGTERM to every process of cmd's job, except daemons. It always sends SIGTERM,
// whichever signal we received, because a shell's background children ignore SIGINT.
//
// Each process group of the job is signalled as a whole. The exception is our own group, which may
// hold unrelated processes such as the calling script. The job's processes in that group are
// signalled one by one. They are suspended first, because otherwise one of them could start a child
// that we would miss.
func terminate(cmd *exec.Cmd, id tag) {
	targets := map[int]bool{} // pids for kill(2), in which a group is negative
	if cmd.SysProcAttr.Setpgid {
		targets[-cmd.Process.Pid] = true
	}
	ourGroup := syscall.Getpgrp()
	for range maxListings {
		all, _ := listProcesses() // Without a listing, the command itself is still signalled.
		if first, ok := all[cmd.Process.Pid]; ok && first.parent == os.Getpid() {
			first.tags = append(first.tags, id) // Its own tags may be hidden from us.
		}
		self, more := all[os.Getpid()], false
		for _, p := range byTag(all)[id] {
			switch {
			case self == nil: // The listing is incomplete, so daemons cannot be told apart.
			case p.session != self.session && p.session != cmd.Process.Pid && !slices.Contains(lineage(all, p.pid), self):
				// It is a daemon: it is in another session, and no longer descends from us.
			case p.group != ourGroup && p.group > 1: // To kill(2), -1 means every process.
				targets[-p.group] = true
			case !targets[p.pid]:
				targets[p.pid], more = true, true
				_ = syscall.Kill(p.pid, syscall.SIGSTOP)
			}
		}
		if !more {
			break
		}
	}
	if len(targets) == 0 {
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}
	// A suspended process acts on SIGTERM only once it is continued.
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		for target := range targets {
			_ = syscall.Kill(target, sig) // It may have ended already.
		}
	}
}
