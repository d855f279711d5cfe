// Package raftfsm is the engine behind hashicorp/raft: one node of a cluster,
// inside your process. Three copies of a service that each call [Open] with the
// same peers are their own cluster, and any of them takes any call.
//
// What always holds:
//   - A write is answered only once a majority has synced it, and is decided
//     only when its entry is applied, by the same rules on every node.
//   - A lookup is answered by the leader, after a majority has confirmed, since
//     the lookup arrived, that it still leads.
//   - Time is in the log. While any machine stays up, no step of a wall clock moves it.
//   - A node that has lost its disk is a new member, and has no vote until it
//     has caught up. One on an old copy of its disk stops when it meets a peer that
//     knew it to be further on.
//
// Members come and go through [api.Admin]. [Check] and [Recover] work on the
// directory of a node that is stopped.
package raftfsm
