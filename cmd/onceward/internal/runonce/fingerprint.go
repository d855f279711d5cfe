package runonce

import (
	"fmt"
	"strings"
	"syscall"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/guard/fingerprint"
)

// A default fingerprint consists of fingerprintPrefix, a digest of the working directory, a space,
// and a digest of the directory, the key and the arguments. The first digest lets a refusal say
// whether the directory differs. The prefix distinguishes it from a fingerprint of the first
// release.
const fingerprintPrefix = "run:"

// fingerprint returns the fingerprint that c's record has.
func (c Command) fingerprint() (string, error) {
	if c.Op.Fingerprint != "" {
		return c.Op.Fingerprint, nil
	}
	// Unlike os.Getwd, this ignores $PWD, so a path through a symlink makes no difference.
	dir, err := syscall.Getwd()
	if err != nil {
		return "", fmt.Errorf("the key is tied to the working directory, which cannot be found (%w); change to one that exists, or give --fingerprint", err)
	}
	// Each argument is digested separately, so that "ab" differs from "a" "b". The key is included
	// as a salt, because an argument may be a password.
	parts := []fingerprint.Digest{fingerprint.Bytes([]byte(dir)), fingerprint.Bytes([]byte(c.Op.Key))}
	for _, arg := range c.Args {
		parts = append(parts, fingerprint.Bytes([]byte(arg)))
	}
	return fmt.Sprintf("%s%s %s", fingerprintPrefix, parts[0], fingerprint.Sequence(parts...)), nil
}

// formerFingerprint returns the fingerprint that the first release stored for c.
func (c Command) formerFingerprint() string {
	if c.Op.Fingerprint != "" {
		return c.Op.Fingerprint
	}
	return fingerprint.JSON([]byte(strings.Join(c.Args, "\x00") + "\x00")).String()
}

// Difference says how c differs from the run that made a record with another fingerprint. The text
// completes the sentence "the key was used ...".
func (c Command) Difference(record api.Record) string {
	ours, _ := c.fingerprint()
	ourDir, _, _ := strings.Cut(ours, " ")
	theirDir, _, _ := strings.Cut(record.Fingerprint, " ")
	switch {
	case !strings.HasPrefix(ourDir, fingerprintPrefix) || !strings.HasPrefix(theirDir, fingerprintPrefix):
		return "with another command or another --fingerprint"
	case ourDir != theirDir:
		return "in another working directory"
	}
	return "with another command or other arguments"
}
