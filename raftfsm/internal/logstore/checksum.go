package logstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

const checksumSize = crc32.Size

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers an entry and the index that it is stored under. bbolt v1.4.3 checksums only its
// meta pages (internal/common/meta.go:61), so one flipped bit in an entry would otherwise make a
// replica diverge unnoticed.
func checksum(index uint64, log *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(nil, index)
	header = binary.BigEndian.AppendUint64(header, log.Index)
	header = binary.BigEndian.AppendUint64(header, log.Term)
	header = append(header, byte(log.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, log.Data))
}

// withChecksums returns copies of logs with a checksum in Extensions, the field that Raft reserves
// for its user. The originals are unchanged, so the checksums are never sent to other nodes.
func withChecksums(logs []*raft.Log) []*raft.Log {
	summed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		summed[i] = new(*log)
		summed[i].Extensions = checksum(log.Index, log)
	}
	return summed
}

// verifyEntry checks the checksum of an entry that was read at index, and removes it from the entry.
func verifyEntry(index uint64, log *raft.Log) error {
	if !bytes.Equal(log.Extensions, checksum(index, log)) {
		return fmt.Errorf("entry %d is corrupt; %s", index, remedy)
	}
	log.Extensions = nil
	return nil
}

// withChecksum returns the stored form of a value such as the term or the vote: the value, followed
// by a checksum of its key and itself.
func withChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(value), crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value))
}

// verifyValue checks what [withChecksum] returned, and returns the value.
func verifyValue(key, stored []byte) ([]byte, error) {
	value := stored[:max(len(stored)-checksumSize, 0)]
	if !bytes.Equal(stored, withChecksum(key, value)) {
		return nil, fmt.Errorf("the value of %.40q is corrupt", key)
	}
	return value, nil
}
