package logstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"go.etcd.io/bbolt"
)

// verifyFile walks the trees of an existing file. Bolt does so too on opening it
// to write, but if it finds damage, it panics on a goroutine of its own.
func verifyFile(path string) (err error) {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // it is mapped, and may be cut short
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		if err != nil {
			err = fmt.Errorf("it is damaged: %w", err)
		}
	}()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockTimeout})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		pageSize := db.Info().PageSize
		v := &verifier{file: f, pageSize: pageSize, used: make([]bool, tx.Size()/int64(pageSize))}
		if err := v.metaPages(); err != nil {
			return err
		}
		return v.buckets(uint64(tx.Cursor().Bucket().Root()))
	})
}

// Bolt's API does not show pages, so they are read here by its file format.
const (
	branchPage, leafPage = 1, 2
	bucketFlag           = 1  // on an element of a leaf
	headerSize           = 16 // of a page, of each of its elements, and of a bucket
)

type verifier struct {
	file     io.ReaderAt
	pageSize int
	used     []bool // by page
}

// metaPages checks both of Bolt's roots. If the newer is damaged, Bolt takes the
// older without a word, and so forgets the last append or vote. Each is written
// within one sector, so a crash does not tear it.
func (v *verifier) metaPages() error {
	const summed = 56 // bytes, which their FNV-1a follows
	meta := make([]byte, summed+8)
	for id := range 2 {
		if _, err := v.file.ReadAt(meta, int64(id*v.pageSize+headerSize)); err != nil {
			return err
		}
		sum := fnv.New64a()
		if sum.Write(meta[:summed]); sum.Sum64() != binary.NativeEndian.Uint64(meta[summed:]) {
			return fmt.Errorf("page %d has a wrong checksum", id)
		}
	}
	return nil
}

// buckets checks raft-boltdb's two. Without either, it would start that one afresh.
func (v *verifier) buckets(root uint64) error {
	var names []string
	err := v.walkFrom(root, &tree{flags: bucketFlag, visit: func(name, bucket []byte) error {
		names = append(names, string(name))
		t := &tree{visit: func(key, value []byte) (err error) {
			if string(name) == "conf" {
				_, err = verifyValue(key, value)
			}
			return err
		}}
		if id := binary.NativeEndian.Uint64(bucket); id != 0 {
			return v.walkFrom(id, t)
		}
		return v.walk(bucket[headerSize:], 0, t) // a small bucket has its one page inline
	}})
	if err == nil && !slices.Equal(names, []string{"conf", "logs"}) {
		err = fmt.Errorf("it has the buckets %.40q", names)
	}
	return err
}

// tree is a bucket that is being walked.
type tree struct {
	flags   uint32 // that every element must have
	visit   func(key, value []byte) error
	lastKey []byte
}

func (v *verifier) walkFrom(id uint64, t *tree) error {
	page, err := v.read(id)
	if err != nil {
		return err
	}
	return v.walk(page, id, t)
}

// walk checks that the keys under a page ascend. An element that points outside its
// page panics, which the caller recovers; in Bolt it would corrupt the process's memory.
func (v *verifier) walk(page []byte, id uint64, t *tree) error {
	word := binary.NativeEndian
	kind := word.Uint16(page[8:])
	if word.Uint64(page) != id || kind != leafPage && (kind != branchPage || id == 0) {
		return fmt.Errorf("page %d is not part of a tree", id)
	}
	for i := range int(word.Uint16(page[10:])) {
		element := slices.Clip(page[headerSize*(i+1):])
		place := element // has the offset and size of the key, and in a leaf of the value
		if kind == leafPage {
			place = element[4:]
		}
		pair := element[word.Uint32(place):]
		key := pair[:word.Uint32(place[4:])]
		// Only a page's first key may equal the last, which is then its parent's.
		if order := bytes.Compare(key, t.lastKey); order < 0 || order == 0 && i > 0 || kind == leafPage && word.Uint32(element) != t.flags {
			return fmt.Errorf("page %d has a key out of place", id)
		}
		var err error
		if t.lastKey = key; kind == branchPage {
			err = v.walkFrom(word.Uint64(element[8:]), t)
		} else {
			err = t.visit(key, pair[len(key):][:word.Uint32(place[8:])])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read returns a page, with those that it runs into. None may be read twice.
func (v *verifier) read(id uint64) ([]byte, error) {
	offset, header := int64(id)*int64(v.pageSize), make([]byte, headerSize)
	if _, err := v.file.ReadAt(header, offset); err != nil {
		return nil, fmt.Errorf("page %d: %w", id, err)
	}
	count := 1 + uint64(binary.NativeEndian.Uint32(header[12:]))
	for n := range count {
		if id+n >= uint64(len(v.used)) || v.used[id+n] {
			return nil, fmt.Errorf("page %d runs into another, or past the end", id)
		}
		v.used[id+n] = true
	}
	page := make([]byte, int(count)*v.pageSize)
	_, err := v.file.ReadAt(page, offset)
	return page, err
}
