package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Reader reads a backup. It returns nothing from a frame until it has verified that frame's sum.
type Reader struct {
	Head Head

	in     io.Reader
	sum    hash.Hash
	offset int64 // of the next frame
	frame  []byte
}

// NewReader reads the head of a backup. If the input is something else, the error tries to say
// what.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: in, sum: sha256.New(), offset: int64(len(opening + version))}
	line := make([]byte, r.offset)
	n, err := io.ReadFull(in, line)
	text := string(line[:n])
	switch {
	case err != nil && !ended(err):
		return nil, err
	case n == 0:
		return nil, errors.New("it is empty, and so no backup")
	case strings.HasPrefix(text, "\x1f\x8b"), strings.HasPrefix(text, "\x28\xb5\x2f\xfd"): // gzip, zstd
		return nil, errors.New("it is compressed; unpack it first")
	case err != nil || !strings.HasPrefix(text, opening):
		return nil, errors.New("it is not a onceward backup")
	case text == opening+"1\r":
		return nil, errors.New("the backup is damaged: it has been copied as text, with its line endings changed")
	case text != opening+version:
		return nil, fmt.Errorf("the backup has format %q, and this release reads 1; use a newer onceward", strings.TrimSpace(text[len(opening):]))
	}
	r.sum.Write(line)
	kind, payload, err := r.readFrame()
	if err != nil {
		return nil, err
	}
	if kind != headFrame || json.Unmarshal(payload, &r.Head, durationsAsNanoseconds) != nil {
		return nil, r.damaged("it has no head")
	}
	return r, nil
}

// Each calls use with every key and value, which are valid only during that call. The backup is
// known to be complete only when Each has returned without an error.
func (r *Reader) Each(use func(key, value []byte) error) (end End, _ error) {
	for {
		kind, payload, err := r.readFrame()
		switch {
		case err != nil:
			return end, err
		case kind == pairsFrame:
			if err := r.eachPair(payload, use); err != nil {
				return end, err
			}
		case kind != endFrame || json.Unmarshal(payload, &end) != nil:
			return end, r.damaged("a frame is out of place")
		default:
			return end, r.wantNoMore()
		}
	}
}

// Verify reads a whole backup, and checks its framing and its sums. It does not decode the records.
func Verify(in io.Reader) (Head, End, error) {
	r, err := NewReader(in)
	if err != nil {
		return Head{}, End{}, err
	}
	end, err := r.Each(func(_, _ []byte) error { return nil })
	return r.Head, end, err
}

func (r *Reader) eachPair(payload []byte, use func(key, value []byte) error) error {
	for len(payload) > 0 {
		var pair [2][]byte
		for i := range pair {
			size, n := binary.Uvarint(payload)
			if n <= 0 || size > uint64(len(payload)-n) {
				return r.damaged("a pair runs past its frame")
			}
			pair[i], payload = payload[n:][:size], payload[n:][size:]
		}
		if err := use(pair[0], pair[1]); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) readFrame() (kind byte, payload []byte, _ error) {
	var header [frameHeader]byte
	if err := r.fill(header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > maxPayloadBytes {
		return 0, nil, r.damaged("a frame is too large")
	}
	r.frame = slices.Grow(r.frame[:0], int(size)+sha256.Size)[:size+sha256.Size]
	if err := r.fill(r.frame); err != nil {
		return 0, nil, err
	}
	r.sum.Write(header[:])
	r.sum.Write(r.frame[:size])
	if !bytes.Equal(r.sum.Sum(nil), r.frame[size:]) {
		return 0, nil, r.damaged("a checksum is wrong")
	}
	r.offset += int64(frameHeader + len(r.frame))
	return header[0], r.frame[:size], nil
}

func (r *Reader) fill(buf []byte) error {
	_, err := io.ReadFull(r.in, buf)
	if ended(err) {
		return r.damaged("it is cut short")
	}
	return err
}

func (r *Reader) wantNoMore() error {
	_, err := io.ReadFull(r.in, make([]byte, 1))
	switch {
	case err == nil:
		return r.damaged("it goes on after its end")
	case !ended(err):
		return err
	}
	return nil
}

// ended reports whether a read reached the end of the input. It does not use errors.Is, because an
// error that wraps EOF comes from the source, such as a broken connection, and explains more than
// "cut short" would.
func ended(err error) bool {
	return err == io.EOF || err == io.ErrUnexpectedEOF //nolint:errorlint // as above
}

func (r *Reader) damaged(how string) error {
	return fmt.Errorf("the backup is damaged after byte %d: %s", r.offset, how)
}
