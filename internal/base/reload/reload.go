// Package reload keeps a value up to date with the files that it is parsed from. If the files
// become missing or invalid, the last valid value stays in use.
//
// It does not matter how a file is replaced: in place, by a rename, or by changing a symbolic link
// in its path. Every use of the value checks each file's identity, size and modification time, so
// that a revoked token stops working at once. Those can miss a change, so the files are also read
// again if the last read was over a second ago.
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
	interval     = time.Second // the longest that a value is used without reading its files
	maxFileBytes = 1 << 20
)

// Value is the last valid value that was parsed from some files. It is safe for concurrent use. The
// caller of [Value.Get] does any reloading, so a Value has no goroutine and need not be closed.
type Value[T any] struct {
	paths []string
	parse func(contents [][]byte) (*T, error)
	log   *slog.Logger

	value atomic.Pointer[T]
	last  atomic.Pointer[lastRead]

	mu       sync.Mutex // held while reading the files; it protects the fields below
	contents [][]byte   // the contents that the value was parsed from
	failure  string     // the last error logged, so that it is not logged on every read
}

// lastRead records when the files were last read, and their metadata just before that. Taking the
// metadata first means that a change during the read is noticed by the next use.
type lastRead struct {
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

func (v *Value[T]) upToDate() bool {
	last := v.last.Load()
	return time.Since(last.at) < interval && slices.EqualFunc(last.files, v.stat(), func(a, b fs.FileInfo) bool {
		return a == nil && b == nil || os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}

// New reads the files, and fails if they cannot be read or parsed. The function parse gets their
// contents in the order of paths, with nil for an empty path. Later reloads and their errors are
// reported to log, which may be nil.
func New[T any](log *slog.Logger, parse func(contents [][]byte) (*T, error), paths ...string) (*Value[T], error) {
	v := &Value[T]{paths: paths, parse: parse, log: cmp.Or(log, slog.New(slog.DiscardHandler))}
	if _, err := v.read(); err != nil {
		return nil, err
	}
	return v, nil
}

// Get returns the current value, after reloading it if necessary. The caller must not change it.
func (v *Value[T]) Get() *T {
	if v.upToDate() {
		return v.value.Load()
	}
	// Concurrent callers wait for the reload. If they took the old value instead, then after an
	// idle hour they could accept a token that was revoked during that hour.
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.upToDate() {
		return v.value.Load()
	}
	changed, err := v.read()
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

// read reads the files, and replaces the value if their contents have changed and are valid.
func (v *Value[T]) read() (changed bool, err error) {
	defer v.last.Store(&lastRead{time.Now(), v.stat()})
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

// ReadFile reads a file of settings, of up to 1 MiB, and returns its text as UTF-8.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Path = secret.Hide(path) // The user may have given the secret itself as the path.
		return nil, failure
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, maxFileBytes)
	}
	return data, err
}
