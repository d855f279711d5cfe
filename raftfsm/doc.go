// Package raftfsm is the engine behind hashicorp/raft: one node of a cluster,
// inside your process. Three copies of a service that each call [Open] with the
// same peers are their own cluster, and any of them takes any call.
//
// What always holds:
//   - A write is answered only once a majority has synced it, and is decided
//     only when its entry is applied, by the same rules on every node.
//   - A lookup is answered by the leader, after a majority has confirmed, since
//     the lookup arrived, that it still leads.
//   - Every entry carries the store's time. As long as any machine stays up, a step of a wall
//     clock does not move that time.
//   - A node that has lost its disk is a new member, and has no vote until it
//     has caught up. A node that runs on an old copy of its disk stops as soon as it
//     reaches a peer that knew it to be further on.
//
// Members come and go through [api.Admin]. [Check] and [Recover] work on the
// directory of a node that is stopped.
package raftfsm

// A guide to the source.
//
// A call arrives at the node (node.go). A follower passes it to the leader (forward.go), where it
// enters the engine's pipeline. The pipeline appends a batch of writes to Raft (leader.go), and
// every node applies the entry once it has committed (fsm.go). A lookup needs no entry, but only
// proof that the leader still leads (confirm.go). replica.go starts and stops all of this.
//
// The packages under internal do the rest:
//   - members finds the cluster, and decides who belongs to it.
//   - peer is the network between the nodes.
//   - transport carries Raft's RPCs over that network.
//   - logstore and snapshot keep Raft's log and snapshots on disk.
