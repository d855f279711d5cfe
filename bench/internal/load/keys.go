package load

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
)

// The sizes of the keys and results that [Keys] makes.
const (
	keyBytes    = 36
	ResultBytes = 256
)

// Keys is an endless list of keys and their results. Each is computed from its
// number, so an answer can be checked without remembering what was written.
type Keys struct{ seed uint64 }

// NewKeys returns a list with a random seed, so its keys are in no other list.
func NewKeys() Keys { return Keys{seed: rand.Uint64()} }

// Key returns the n-th key. It has the shape of a UUID, and is as scattered as a random one.
func (k Keys) Key(n uint64) string {
	var raw [16]byte
	first := k.stream(n)
	binary.BigEndian.PutUint64(raw[:8], uint64(first))
	binary.BigEndian.PutUint64(raw[8:], mix(uint64(first)^k.seed))

	text := [keyBytes]byte{8: '-', 13: '-', 18: '-', 23: '-'}
	hex.Encode(text[0:], raw[0:4])
	hex.Encode(text[9:], raw[4:6])
	hex.Encode(text[14:], raw[6:8])
	hex.Encode(text[19:], raw[8:10])
	hex.Encode(text[24:], raw[10:])
	return string(text[:])
}

// Result returns the n-th result, which does not compress.
func (k Keys) Result(n uint64) []byte {
	result, words := make([]byte, ResultBytes), k.stream(n)
	for i := 0; i < ResultBytes; i += 8 {
		binary.LittleEndian.PutUint64(result[i:], words.next())
	}
	return result
}

// IsResult reports whether result is the n-th result. It does not allocate.
func (k Keys) IsResult(n uint64, result []byte) bool {
	if len(result) != ResultBytes {
		return false
	}
	words := k.stream(n)
	for i := 0; i < ResultBytes; i += 8 {
		if binary.LittleEndian.Uint64(result[i:]) != words.next() {
			return false
		}
	}
	return true
}

// stream is the state of a SplitMix64 generator.
type stream uint64

// stream returns the generator for n. Each n gets a different state, because mix is a bijection.
func (k Keys) stream(n uint64) stream { return stream(mix(k.seed + n)) }

func (s *stream) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	return mix(uint64(*s))
}

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
