package snapshot

import (
	"io"
	"sync"
)

// Reader keeps a snapshot on disk until it is closed, and reads it as a stream.
type Reader struct {
	*Snapshot
	stream  *io.PipeReader // made by the first Read; a local restore uses the files and never reads
	packing sync.WaitGroup
}

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	if r.stream == nil {
		var w *io.PipeWriter
		r.stream, w = io.Pipe()
		r.packing.Go(func() { w.CloseWithError(pack(w, r.store.fs, r.Checkpoint(), r.Manifest)) })
	}
	return r.stream.Read(p)
}

// Close implements [io.Closer].
func (r *Reader) Close() error {
	if r.stream != nil {
		_ = r.stream.Close()
		r.packing.Wait()
	}
	r.release()
	return nil
}
