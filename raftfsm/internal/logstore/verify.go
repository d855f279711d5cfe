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

// verifyFile checks the structure of an existing Bolt file, and returns an error if it is damaged.
//
// bbolt v1.4.3 walks the same trees when it opens a file for writing, to rebuild its free list. But
// if it finds damage it panics on a goroutine of its own (db.go:1248), where we cannot recover.
func verifyFile(path string) (err error) {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // reading past the end of a mapped file faults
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

// Bolt's API does not expose pages, so we parse them as bbolt v1.4.3 lays them out
// (internal/common/page.go:31, 213, 249). All numbers are in the machine's byte order.
//
//	page header:    id (8 bytes), kind (2), element count (2), overflow pages (4)
//	branch element: key offset (4), key size (4), child page id (8)
//	leaf element:   flags (4), key offset (4), key size (4), value size (4)
//	bucket header:  root page id (8), sequence (8)
//
// The elements follow the page header. An offset counts from the start of its element, and a value
// directly follows its key.
const (
	branchPage, leafPage = 1, 2
	bucketFlag           = 1  // set on a leaf element whose value is a bucket
	headerSize           = 16 // the size of each of the four structures above
)

type verifier struct {
	file     io.ReaderAt
	pageSize int
	used     []bool // which pages have been visited, by id
}

// metaPages checks both of Bolt's meta pages. If the newer one is damaged, bbolt v1.4.3 silently
// falls back to the older one (db.go:1137), and so forgets the last append or vote. A bad checksum
// cannot be the result of a crash, because the checksummed bytes lie within one sector.
func (v *verifier) metaPages() error {
	const summed = 56 // this many bytes are followed by their FNV-1a hash
	meta := make([]byte, summed+8)
	for id := range 2 {
		if _, err := v.file.ReadAt(meta, int64(id*v.pageSize+headerSize)); err != nil {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[:summed])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[summed:]) {
			return fmt.Errorf("page %d has a wrong checksum", id)
		}
	}
	return nil
}

// buckets checks the root tree and the two buckets in it: "conf" has the term and the vote, and
// "logs" has the entries. raft-boltdb v2.3.1 would silently recreate a missing one, empty
// (bolt_store.go:115).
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
	lastKey []byte // the key that was seen last
}

func (v *verifier) walkFrom(id uint64, t *tree) error {
	page, err := v.read(id)
	if err != nil {
		return err
	}
	return v.walk(page, id, t)
}

// walk checks that the keys in and below a page ascend, and visits each leaf element. The id of an
// inline page is zero.
//
// An element that points outside its page makes a slice expression panic here, and verifyFile
// recovers. bbolt v1.4.3 has no such bounds check (internal/common/page.go:301), and would
// corrupt the process's memory.
func (v *verifier) walk(page []byte, id uint64, t *tree) error {
	word := binary.NativeEndian
	kind := word.Uint16(page[8:])
	if word.Uint64(page) != id || kind != leafPage && (kind != branchPage || id == 0) {
		return fmt.Errorf("page %d is not part of a tree", id)
	}
	for i := range int(word.Uint16(page[10:])) {
		element := slices.Clip(page[headerSize*(i+1):])
		place := element // the key offset and key size, and in a leaf the value size
		if kind == leafPage {
			place = element[4:]
		}
		pair := element[word.Uint32(place):]
		key := pair[:word.Uint32(place[4:])]
		// Only the first key of a page may equal the previous key, which is its copy in the parent.
		order := bytes.Compare(key, t.lastKey)
		if order < 0 || order == 0 && i > 0 || kind == leafPage && word.Uint32(element) != t.flags {
			return fmt.Errorf("page %d has a key out of place", id)
		}
		t.lastKey = key
		var err error
		if kind == branchPage {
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

// read returns a page together with its overflow pages. It fails if any of them was read before,
// which also keeps a cycle from making the walk endless.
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
