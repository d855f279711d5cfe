package job

import (
	"errors"
	"math"
	"syscall"

	"github.com/prometheus/procfs"
)

// rlimitLocks is RLIMIT_LOCKS, which package syscall lacks.
const rlimitLocks = 10

// tagChildren gives id to every process that is started before untag is called,
// and to all of their descendants.
//
// The tag is kept in the soft limit on file locks, which Linux has not enforced
// since 2.4. A process keeps that limit when it loses its parent, calls setsid,
// closes its descriptors or clears its environment, and every user can read it
// in /proc. The limit has room for two tags, so a job that is nested in another
// keeps the outer job's tag as well.
//
// If a hard limit forbids the change, the job is recognised only by its environment.
func tagChildren(id tag) (untag func()) {
	var old syscall.Rlimit
	if syscall.Getrlimit(rlimitLocks, &old) != nil {
		return func() {}
	}
	_ = syscall.Setrlimit(rlimitLocks, &syscall.Rlimit{Cur: (old.Cur&tagMask)<<tagBits | uint64(id), Max: old.Max})
	return func() { _ = syscall.Setrlimit(rlimitLocks, &old) }
}

// listProcesses returns the live processes by pid.
//
// A process can start a child and exit between our listing /proc and our reading its entry, and we
// would then see neither. So whenever a listed process has gone, we list /proc again.
func listProcesses() (map[int]*process, error) {
	all, seen := map[int]*process{}, map[int]bool{}
	for range maxListings {
		listed, err := procfs.AllProcs()
		if err != nil {
			return nil, err
		}
		if len(listed) == 0 {
			return nil, errors.New("/proc is not mounted")
		}
		complete := true
		for _, proc := range listed {
			if seen[proc.PID] {
				continue
			}
			seen[proc.PID] = true
			if p := readProcess(proc); p != nil {
				all[p.pid] = p
			} else {
				complete = false
			}
		}
		if complete {
			return all, nil
		}
	}
	return all, errors.New("they start and end too fast; try again")
}

// readProcess returns nil if the process has ended.
func readProcess(proc procfs.Proc) *process {
	env, _ := proc.Environ() // Only its owner may read this.
	tags := tagsInEnvironment(env)
	if limits, err := proc.Limits(); err == nil && limits.FileLocks != math.MaxUint64 {
		tags = append(tags, tag(limits.FileLocks&tagMask), tag(limits.FileLocks>>tagBits))
	}
	// The state is read last, to prove that the process was alive during the reads above. A process
	// whose main thread has exited shows as a zombie even while its other threads run.
	stat, err := proc.Stat()
	if err != nil || (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1 {
		return nil
	}
	return &process{pid: stat.PID, parent: stat.PPID, group: stat.PGRP, session: stat.Session, name: stat.Comm, tags: tags}
}
