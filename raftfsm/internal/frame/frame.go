// Package frame puts protobuf messages on a stream, each after its length.
package frame

import (
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Append returns buf with m framed after it.
func Append(buf []byte, m proto.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(buf, uint64(proto.Size(m))), m)
}

// Size returns how much [Append] adds.
func Size(m proto.Message) int { return protowire.SizeBytes(proto.Size(m)) }

// Read reads one message of at most limit bytes, and not a byte past it.
func Read(r io.Reader, m proto.Message, limit int64) error {
	return protodelim.UnmarshalOptions{MaxSize: limit}.UnmarshalFrom(byteReader{r}, m)
}

type byteReader struct{ io.Reader }

func (r byteReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r.Reader, b[:])
	return b[0], err
}
