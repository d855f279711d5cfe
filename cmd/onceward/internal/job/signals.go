package job

import (
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
)

// StopSignals returns the signals that ask this process to stop. SIGHUP is left
// out if it is ignored, as under nohup, because a handler would undo that both
// here and in every child.
func StopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// terminate sends SIGTERM to every process of cmd's job, except daemons, which have
// both started a session and left their parents. It is SIGTERM whatever we were sent,
// since a shell's background children ignore SIGINT.
//
// Each process group of the job is signalled as a whole. Our own group may hold
// strangers, such as the calling script, so its members are signalled one by one.
// They are suspended first, or one could start a child that we would miss.
func terminate(cmd *exec.Cmd, id tag) {
	targets := map[int]bool{} // as kill(2) takes them: a group is negative
	if cmd.SysProcAttr.Setpgid {
		targets[-cmd.Process.Pid] = true
	}
	ourGroup := syscall.Getpgrp()
	for range maxListings {
		all, _ := listProcesses() // Without a listing, the command itself is still signalled.
		if first, ok := all[cmd.Process.Pid]; ok && first.parent == os.Getpid() {
			first.tags = append(first.tags, id) // Its own tags may be hidden from us.
		}
		more := false
		for _, p := range byTag(all)[id] {
			switch us := all[os.Getpid()]; {
			case us == nil || p.session != us.session && p.session != cmd.Process.Pid && !slices.Contains(lineage(all, p.pid), us):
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
