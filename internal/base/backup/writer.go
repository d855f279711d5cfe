package backup

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
)

// Writer writes a backup. The backup is incomplete until [Writer.Finish] has returned.
type Writer struct {
	out     io.Writer
	sum     hash.Hash
	payload []byte
}

// NewWriter writes the opening line and the head of a backup.
func NewWriter(out io.Writer, head Head) (*Writer, error) {
	w := &Writer{out: out, sum: sha256.New()}
	if _, err := io.WriteString(io.MultiWriter(out, w.sum), opening+version); err != nil {
		return nil, err
	}
	return w, w.writeJSON(headFrame, head)
}

// Add adds a key and its value. The key must be greater than the previous one.
func (w *Writer) Add(key, value []byte) error {
	for _, part := range [...][]byte{key, value} {
		w.payload = append(binary.AppendUvarint(w.payload, uint64(len(part))), part...)
	}
	if len(w.payload) < frameBytes {
		return nil
	}
	return w.flush()
}

// Finish writes the pairs that are still buffered, and then the end.
func (w *Writer) Finish(end End) error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.writeJSON(endFrame, end)
}

func (w *Writer) flush() error {
	defer func() { w.payload = w.payload[:0] }()
	return w.writeFrame(pairsFrame, w.payload)
}

func (w *Writer) writeJSON(kind byte, v any) error {
	payload, err := json.Marshal(v, durationsAsNanoseconds)
	if err != nil {
		return err
	}
	return w.writeFrame(kind, payload)
}

func (w *Writer) writeFrame(kind byte, payload []byte) error {
	header := binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload)))
	w.sum.Write(header)
	w.sum.Write(payload)
	_, err := w.out.Write(slices.Concat(header, payload, w.sum.Sum(nil)))
	return err
}
