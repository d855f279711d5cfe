package access

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"github.com/onceward/onceward/internal/base/atomicfile"
	"github.com/onceward/onceward/internal/base/reload"
	"github.com/onceward/onceward/internal/base/secret"
)

const (
	tokenPrefix = "owa_" // lets people and secret scanners recognise a token
	maxGrants   = 1000
)

// contents is the JSON form of an access file.
type contents struct {
	Grants []entry `json:"grants"`
}

type entry struct {
	Grant
	SHA256 string `json:"sha256"` // of the token, in lower-case hex
}

func hashOf(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// File holds the grants of an access file, and reloads them when the file changes. While the file
// is missing or invalid, it keeps the last valid grants and logs an error. It is safe for
// concurrent use, and need not be closed.
type File struct{ current *reload.Value[contents] }

// Open reads the access file at path. Later reloads and their errors are reported to log, which may
// be nil.
func Open(path string, log *slog.Logger) (*File, error) {
	if path == "" {
		return nil, errors.New("no access file was given")
	}
	current, err := reload.New(log, func(files [][]byte) (*contents, error) { return parse(path, files[0]) }, path)
	if err != nil {
		return nil, err
	}
	return &File{current}, nil
}

// Authenticate returns the grant of a token, or false if the token is unknown. It always compares
// every hash in full, so that its timing reveals nothing about the tokens.
func (f *File) Authenticate(token string) (Grant, bool) {
	hash, entries, found := []byte(hashOf(token)), f.current.Get().Grants, -1
	for i := range entries {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(hash, []byte(entries[i].SHA256)), i, found)
	}
	if found < 0 {
		return Grant{}, false
	}
	return entries[found].grant(), true
}

// Grants returns every grant that is in force, in the file's order.
func (f *File) Grants() (grants []Grant) {
	for _, e := range f.current.Get().Grants {
		grants = append(grants, e.grant())
	}
	return grants
}

// grant returns a copy of the grant, which the caller may change.
func (e entry) grant() Grant {
	e.Namespaces = slices.Clone(e.Namespaces)
	return e.Grant
}

// Add adds a grant to the file at path, creating the file if necessary, and returns a new token for
// the grant. The token is stored nowhere, so the caller must keep it. Add fails if the grant's name
// is taken, or if the file already has 1,000 grants.
func Add(path string, grant Grant) (token string, err error) {
	if kind := secret.Kind(fmt.Sprint(grant)); kind != "" {
		return "", fmt.Errorf("the grant holds %s, and others may read the file", kind)
	}
	token = tokenPrefix + rand.Text()
	err = edit(path, func(c *contents) error {
		c.Grants = append(c.Grants, entry{grant, hashOf(token)})
		return nil
	})
	if err != nil {
		return "", err
	}
	return token, nil
}

// Remove deletes the named grant from the file at path, which revokes its token.
func Remove(path, name string) error {
	return edit(path, func(c *contents) error {
		i := slices.IndexFunc(c.Grants, func(e entry) bool { return e.Name == name })
		if i < 0 {
			return fmt.Errorf("%s has no grant named %.64q", path, name)
		}
		c.Grants = slices.Delete(c.Grants, i, i+1)
		return nil
	})
}

// edit applies change to the file at path. Concurrent edits take turns, so that none is lost.
func edit(path string, change func(*contents) error) error {
	// Lock the directory, because a lock on the file would not survive its replacement.
	lock := flock.New(filepath.Dir(path), flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	c := new(contents)
	data, err := reload.ReadFile(path)
	if err == nil && len(data) > 0 {
		c, err = parse(path, data)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := change(c); err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	data, err = json.Marshal(c, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	// A new file is readable by all, since it holds no token and a server may run as
	// another user. A file whose owner has narrowed its mode keeps that mode.
	return atomicfile.WriteBytes(path, 0o644, append(data, '\n'))
}

func parse(path string, data []byte) (*contents, error) {
	c := new(contents)
	err := json.Unmarshal(data, c, json.RejectUnknownMembers(true))
	if err == nil {
		err = c.check()
	}
	if err != nil && bytes.Contains(data, []byte(tokenPrefix)) { // The error might repeat the token.
		return nil, fmt.Errorf("%s holds a token, which is for a client; a server needs the file of grants, which has only hashes", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid access file: %w", path, err)
	}
	return c, nil
}

func (c *contents) check() error {
	if len(c.Grants) > maxGrants {
		return fmt.Errorf("there are over %d grants", maxGrants)
	}
	// The hash of the empty token counts as taken, so that no grant matches a caller with no token.
	names, hashes := map[string]bool{}, map[string]bool{hashOf(""): true}
	for _, e := range c.Grants {
		if err := e.check(); err != nil {
			return err
		}
		switch {
		case names[e.Name]:
			return fmt.Errorf("there is a grant named %s already", e.Name)
		case len(e.SHA256) != hex.EncodedLen(sha256.Size) || strings.Trim(e.SHA256, "0123456789abcdef") != "":
			return fmt.Errorf("the sha256 of %s must be 64 digits of lower-case hex", e.Name)
		case hashes[e.SHA256]:
			return fmt.Errorf("the token of %s is empty, or another's too", e.Name)
		}
		names[e.Name], hashes[e.SHA256] = true, true
	}
	return nil
}
