//go:build linux

package main

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/harness/launch"
)

// watchEvery is also the least time between two snapshots of a node that are
// counted as two.
const watchEvery = 250 * time.Millisecond

type snapshot struct {
	At   float64 `json:"at_seconds"`
	Node string  `json:"node"`
}

type diskSample struct {
	At float64 `json:"at_seconds"`
	diskUse
}

// sightings is what watching a cluster found.
type sightings struct {
	snapshots []snapshot
	disk      []diskSample // of the first node
	err       error

	newest map[string]uint64 // the index of each node's snapshot
}

func (s *sightings) look(ctx context.Context, cluster *launch.Cluster, at float64) {
	if s.err != nil {
		return
	}
	for _, node := range cluster.Nodes {
		status, err := node.Status(ctx)
		if err != nil {
			continue // it is stalled, and its snapshot will be seen late; if it has died, Close says so
		}
		if before, known := s.newest[node.Name]; known && status.SnapshotIndex != before {
			s.snapshots = append(s.snapshots, snapshot{At: at, Node: node.Name})
		}
		s.newest[node.Name] = status.SnapshotIndex
	}
	var use diskUse
	use, s.err = measureDisk(cluster.Nodes[0].Dir)
	s.disk = append(s.disk, diskSample{At: at, diskUse: use})
}
