package raftfsm

import (
	"github.com/onceward/onceward/engine/driver"
	"github.com/onceward/onceward/raftfsm/internal/peer"
)

// The rules run on every replica, so a node that skipped what it did not understand would silently
// diverge. A cluster therefore keeps to its version of the rules until every member has the next
// one, which lets a release be rolled out one node at a time. The leader then logs the new version,
// and from that entry on, nodes that lack it are turned away.

// Version returns the cluster's version of the rules. It is up to date, because a leader applies
// every earlier entry before it takes a call.
func (l *leaderLog) Version() driver.Version { return l.machine.Position().Version }

// commonVersion returns the highest version that the replies show every member to have.
func (l *leaderLog) commonVersion(replies []peer.Reply) driver.Version {
	supported := map[peer.Member]driver.Version{}
	for _, reply := range replies {
		supported[reply.From] = driver.Version(reply.Report.MaxVersion)
	}
	common := l.node.opts.maxVersion()
	for _, member := range l.members.All() {
		common = min(common, supported[member])
	}
	return max(common, l.Version())
}

// raiseVersion logs a newer version, if the replies show that every member has one.
func (l *leaderLog) raiseVersion(replies []peer.Reply) {
	version := l.commonVersion(replies)
	now, err := l.Now()
	if err != nil || version == l.Version() {
		return
	}
	_, err = l.Append(driver.Entry{Version: version, Stamp: now})
	if err == nil { // after a failure, the next health check tries again
		l.node.opts.Logger.Info("every member has the new rules, so the cluster now uses them", "version", version)
	}
}

// upgradeDir shuts older releases out of the directory, once they could not follow the log.
// Until then the node can still be rolled back.
func (r *replica) upgradeDir() {
	if r.machine.Position().Version == driver.LatestVersion {
		if err := r.node.dir.Upgrade(); err != nil {
			_ = r.node.fatal.Set(err)
		}
	}
}
