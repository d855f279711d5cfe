package disk

import (
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Progress tells work that has stalled from work that is only slow. A disk that hangs reports no
// error, so time is the only evidence. The zero value is ready to use, by any number of goroutines.
type Progress struct {
	mu    sync.Mutex
	busy  int       // pieces of work that have begun and not ended
	moved time.Time // the last sign of progress, or when the work began
}

// Begin records that a piece of work has begun.
func (p *Progress) Begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy == 0 {
		p.moved = time.Now()
	}
	p.busy++
}

// Note records that the work has got further.
func (p *Progress) Note() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moved = time.Now()
}

// End records that a piece of work has ended.
func (p *Progress) End() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy--
	if p.busy > 0 {
		p.moved = time.Now()
	}
}

// Stalled returns how long there has been work without progress, or zero if there is no work.
func (p *Progress) Stalled() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy == 0 {
		return 0
	}
	return time.Since(p.moved)
}

// NotingWrites returns a file system on which each write to a new file counts as progress.
func (p *Progress) NotingWrites(fsys vfs.FS) vfs.FS { return notingFS{fsys, p} }

type notingFS struct {
	vfs.FS
	progress *Progress
}

func (fs notingFS) Unwrap() vfs.FS { return fs.FS }

func (fs notingFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(path, category)
	if err != nil {
		return nil, err
	}
	return notingFile{f, fs.progress}, nil
}

type notingFile struct {
	vfs.File
	progress *Progress
}

func (f notingFile) Write(p []byte) (int, error) {
	defer f.progress.Note()
	return f.File.Write(p)
}
