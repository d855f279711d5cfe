//go:build linux

package main

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

// watchInterval is the time between looks at the cluster. If a node takes two snapshots within it,
// they are counted as one.
const watchInterval = 250 * time.Millisecond

type snapshot struct {
	At   float64 `json:"at_seconds"`
	Node string  `json:"node"`
}

type diskSample struct {
	At float64 `json:"at_seconds"`
	diskUse
}

// observations holds what has been seen of a cluster so far.
type observations struct {
	snapshots []snapshot
	disk      []diskSample // of the first node
	err       error

	newest map[string]uint64 // the index of each node's latest snapshot
}

// look notes any new snapshots, and the first node's disk use. The argument at is the number of
// seconds since the run began.
func (o *observations) look(ctx context.Context, cluster *launch.Cluster, at float64) {
	if o.err != nil {
		return
	}
	for _, node := range cluster.Nodes {
		status, err := node.Status(ctx)
		if err != nil {
			// If the node is stalled, a later look sees its snapshot. If it has died, Close says so.
			continue
		}
		if before, known := o.newest[node.Name]; known && status.SnapshotIndex != before {
			o.snapshots = append(o.snapshots, snapshot{At: at, Node: node.Name})
		}
		o.newest[node.Name] = status.SnapshotIndex
	}
	var use diskUse
	use, o.err = measureDisk(cluster.Nodes[0].Dir)
	o.disk = append(o.disk, diskSample{At: at, diskUse: use})
}
