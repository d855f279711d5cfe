// Package frame reads and writes protobuf messages in the format of package protodelim: each message
// follows its length as a varint. It never reads ahead, so other data can follow on the stream.
package frame

import (
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Append appends m's length and encoding to buf.
func Append(buf []byte, m proto.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(protowire.AppendVarint(buf, uint64(proto.Size(m))), m)
}

// Read reads one message of at most limit bytes into m. It consumes nothing after the message.
func Read(r io.Reader, m proto.Message, limit int64) error {
	return protodelim.UnmarshalOptions{MaxSize: limit}.UnmarshalFrom(byteReader{r}, m)
}

// byteReader adds the ReadByte method that protodelim needs. A bufio.Reader would read ahead.
type byteReader struct{ io.Reader }

func (r byteReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r.Reader, b[:])
	return b[0], err
}
