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

// checksum covers an entry and its place. Bolt has no checksum on its data, and
// one flipped bit would make a replica diverge without a sound.
func checksum(index uint64, log *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64(nil, index)
	header = binary.BigEndian.AppendUint64(header, log.Index)
	header = binary.BigEndian.AppendUint64(header, log.Term)
	header = append(header, byte(log.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, log.Data))
}

// withChecksums returns copies of logs, with their checksums in the field that
// Raft leaves to its user. The checksums stay on this node's disk.
func withChecksums(logs []*raft.Log) []*raft.Log {
	summed := make([]*raft.Log, len(logs))
	for i, log := range logs {
		summed[i] = new(*log)
		summed[i].Extensions = checksum(log.Index, log)
	}
	return summed
}

func verifyEntry(index uint64, log *raft.Log) error {
	if !bytes.Equal(log.Extensions, checksum(index, log)) {
		return fmt.Errorf("entry %d is corrupt; %s", index, remedy)
	}
	log.Extensions = nil
	return nil
}

// withChecksum returns a value such as the term or the vote, as it is stored under key.
func withChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(bytes.Clone(value), crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value))
}

func verifyValue(key, stored []byte) ([]byte, error) {
	value := stored[:max(len(stored)-checksumSize, 0)]
	if !bytes.Equal(stored, withChecksum(key, value)) {
		return nil, fmt.Errorf("the value of %.40q is corrupt", key)
	}
	return value, nil
}
