// Package outfile handles the files in which the benchmarks and jepsen-lite save their results.
package outfile

import (
	"errors"
	"io/fs"
	"os"

	json "github.com/go-json-experiment/json/v1"
)

// Check returns an error if path cannot be written, so that a program can fail before a long run
// and not after it. It leaves the file as it was, so a run that fails keeps the last run's results.
// An empty path means that no file was asked for, and is not an error.
func Check(path string) error {
	if path == "" {
		return nil
	}
	_, err := os.Lstat(path)
	absent := errors.Is(err, fs.ErrNotExist)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if err := f.Close(); err != nil || !absent {
		return err
	}
	return os.Remove(path)
}

// SaveJSON writes v as indented JSON. It follows the rules of encoding/json, which sort the keys of
// maps and replace invalid UTF-8, so that odd bytes quoted from a log cannot cost a run its report.
func SaveJSON(path string, v any) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o666)
}
