// Package reload keeps a value in step with the files that it is made from.
//
// It compares contents, not times or names, so it does not matter how a file is
// replaced: in place, by a rename, or by moving a link above it.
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

	"github.com/onceward/onceward/internal/secret"
	"github.com/onceward/onceward/internal/textfile"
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
	looked atomic.Pointer[time.Time]

	mu       sync.Mutex // held to look
	contents [][]byte   // of the value
	failure  string     // the last that was logged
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
	if time.Since(*v.looked.Load()) < interval {
		return v.value.Load()
	}
	// Others wait, or after a quiet hour they would get what was revoked in it.
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(*v.looked.Load()) < interval {
		return v.value.Load()
	}
	switch changed, err := v.look(); {
	case changed:
		v.failure = ""
		v.log.Info("reloaded", "file", cmp.Or(v.paths...))
	case err != nil && err.Error() != v.failure:
		v.failure = err.Error()
		v.log.Error("could not reload, and goes on with what it had", "error", err)
	}
	return v.value.Load()
}

func (v *Value[T]) look() (changed bool, err error) {
	defer v.looked.Store(new(time.Now()))
	contents := make([][]byte, len(v.paths))
	for i, path := range v.paths {
		if path == "" {
			continue
		}
		if contents[i], err = ReadFile(path); err != nil {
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
