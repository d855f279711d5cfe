package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// format is the version of the directory as a whole.
const format = 2

// Mode is how a directory is used.
type Mode string

// The modes of a directory.
const (
	Standalone Mode = "standalone"
	Cluster    Mode = "cluster"

	// Restored has records and no cluster. It becomes one of the above when it
	// founds a cluster, or is resumed alone.
	Restored Mode = "restored"

	// These are on their way to Restored, and must not be used if they never got there.
	Restoring  Mode = "restoring"
	Recovering Mode = "recovering"
)

// Identity is what a directory says of itself.
type Identity struct {
	Format int    `json:"format"`
	Mode   Mode   `json:"mode"`
	NodeID string `json:"node_id"`

	// ClusterID is set last, when everything else has been created and before
	// anything is answered. From then on missing files are an error.
	ClusterID string `json:"cluster_id,omitempty"`

	// In a cluster: this node's name, the founders' node ids by name, and
	// what keeps the entries of the log.
	Name     string            `json:"name,omitempty"`
	Founders map[string]string `json:"founders,omitempty"`
	LogStore string            `json:"log_store,omitempty"`
}

// StoreID returns the id that the directory's store answers under. A restored one goes
// by its node's id until it founds a cluster, and keeps that if it stays alone.
func (id Identity) StoreID() string {
	if id.Mode == Restored {
		return id.NodeID
	}
	return id.ClusterID
}

// storedIdentity has a checksum because damage could otherwise pass for a directory
// that was never finished, which is made afresh.
type storedIdentity struct {
	Identity
	Checksum string `json:"checksum"`
}

func (id Identity) checksum() string {
	compact, _ := json.Marshal(id) // it has nothing that JSON lacks
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(compact))
}

func (id Identity) encode() []byte {
	data, _ := json.MarshalIndent(storedIdentity{id, id.checksum()}, "", "  ") // as above
	return append(data, '\n')
}

// decodeIdentity returns an error that reads on from the file's name.
func decodeIdentity(data []byte) (Identity, error) {
	// A newer format may have changed any field but this one.
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > format {
		return Identity{}, fmt.Errorf("has data format %d, and this release reads up to %d; use a newer onceward", version.Format, format)
	}
	var stored storedIdentity
	if json.Unmarshal(data, &stored) != nil || stored.Checksum != stored.checksum() {
		return Identity{}, errors.New("is damaged or has been edited; put back a copy of it, or use another directory")
	}
	if !slices.Contains([]Mode{Standalone, Cluster, Restored, Restoring, Recovering}, stored.Mode) {
		return Identity{}, fmt.Errorf("has the mode %.40q, which this release does not know; use a newer onceward", stored.Mode)
	}
	return stored.Identity, nil
}
