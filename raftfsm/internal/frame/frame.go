// Package frame reads protobuf messages that package protodelim wrote: each follows its length as a
// varint. It never reads ahead, so other data can follow on the stream.
package frame

import (
	"io"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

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
