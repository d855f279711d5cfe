package logstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"runtime/debug"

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
		if err := v.tree(tx.Cursor().Bucket(), bucketFlag); err != nil {
			return err
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error { return v.tree(bucket, 0) })
	})
}

// Bolt's API does not show pages, so they are read here by its file format.
const (
	branchPage, leafPage = 1, 2
	bucketFlag           = 1  // on an element of a leaf
	headerSize           = 16 // of a page, and of each of its elements
)

type verifier struct {
	file     io.ReaderAt
	pageSize int
	used     []bool // by page
	lastKey  []byte // in the tree
}

// tree checks a bucket, whose every element must have those flags.
func (v *verifier) tree(b *bbolt.Bucket, flags uint32) error {
	if v.lastKey = nil; b.Root() == 0 {
		return nil // it is inline, and has no pages
	}
	return v.walk(uint64(b.Root()), flags)
}

// walk checks that the keys under a page ascend. An element that points outside
// its page panics, which the caller recovers.
func (v *verifier) walk(id uint64, flags uint32) error {
	page, err := v.read(id)
	if err != nil {
		return err
	}
	word := binary.NativeEndian
	kind := word.Uint16(page[8:])
	if word.Uint64(page) != id || kind != branchPage && kind != leafPage {
		return fmt.Errorf("page %d is not part of a tree", id)
	}
	for i := range int(word.Uint16(page[10:])) {
		element := page[headerSize*(i+1):]
		place := element // has the offset and size of the key
		if kind == leafPage {
			place = element[4:]
		}
		key := element[word.Uint32(place):][:word.Uint32(place[4:])]
		// Only a page's first key may equal the last, which is then its parent's.
		if order := bytes.Compare(key, v.lastKey); order < 0 || order == 0 && i > 0 || kind == leafPage && word.Uint32(element) != flags {
			return fmt.Errorf("page %d has a key out of place", id)
		}
		if v.lastKey = key; kind == branchPage {
			if err := v.walk(word.Uint64(element[8:]), flags); err != nil {
				return err
			}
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
