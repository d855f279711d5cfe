// Package reload keeps a value in step with the files that it is made from.
//
// It does not matter how a file is replaced: in place, by a rename, or by moving a link
// above it. Each use checks the file's identity, size and time, so that what was revoked
// is gone at once. Those can miss a change, so the contents are compared every second too.
package reload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/base/secret"
	"github.com/onceward/onceward/internal/base/textfile"
)

const (
	interval     = time.Second // between two looks at the files
	maxFileBytes = 1 << 20
)

// Value is the last good value of some files. It needs no goroutine, nor closing:
// the files are looked at by whoever uses it.
type Value[T any] struct {
	paths []string
	parse func(contents [][]byte) (*T, error)
	log   *slog.Logger

	value  atomic.Pointer[T]
	looked atomic.Pointer[sighting]

	mu       sync.Mutex // held to look
	contents [][]byte   // of the value
	failure  string     // the last that was logged
}

// sighting is how the files were just before they were last read.
type sighting struct {
	at    time.Time
	files []fs.FileInfo // An entry is nil if there was no such file.
}

func (v *Value[T]) stat() []fs.FileInfo {
	files := make([]fs.FileInfo, len(v.paths))
	for i, path := range v.paths {
		if path != "" {
			files[i], _ = os.Stat(path) // Reading the file reports what is wrong.
		}
	}
	return files
}

func (v *Value[T]) fresh() bool {
	last := v.looked.Load()
	return time.Since(last.at) < interval && slices.EqualFunc(last.files, v.stat(), func(a, b fs.FileInfo) bool {
		return a == nil && b == nil || os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}

// New reads the files. The contents of an empty path are nil. Log may be nil.
func New[T any](log *slog.Logger, parse func(contents [][]byte) (*T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{paths: paths, parse: parse, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	if _, err := v.look(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the value, which must not be changed.
func (v *Value[T]) Get() *T {
	if v.fresh() {
		return v.value.Load()
	}
	// Others wait, or after a quiet hour they would get what was revoked in it.
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.fresh() {
		return v.value.Load()
	}
	changed, err := v.look()
	switch {
	case err == nil && (changed || v.failure != ""): // A file may be mended by putting back what it held.
		v.failure = ""
		v.log.Info("reloaded", "file", cmp.Or(v.paths...))
	case err != nil && err.Error() != v.failure:
		v.failure = err.Error()
		v.log.Error("could not reload, and goes on with what it had", "error", err)
	}
	return v.value.Load()
}

func (v *Value[T]) look() (changed bool, err error) {
	defer v.looked.Store(&sighting{time.Now(), v.stat()})
	contents := make([][]byte, len(v.paths))
	for i, path := range v.paths {
		if path == "" {
			continue
		}
		contents[i], err = ReadFile(path)
		if err != nil {
			return false, err
		}
	}
	if slices.EqualFunc(contents, v.contents, bytes.Equal) {
		return false, nil
	}
	value, err := v.parse(contents)
	if err != nil {
		return false, err
	}
	v.contents = contents
	v.value.Store(value)
	return true, nil
}

// ReadFile reads a file of settings, as text.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = secret.Hide(path) // A key is easily given in place of its file's name.
		return nil, failure
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, maxFileBytes)
	}
	return data, err
}
