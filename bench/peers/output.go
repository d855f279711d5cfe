package main

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/onceward/onceward/bench/peers/internal/report"
)

// present tries every output, so that one that fails does not lose a long run.
func present(r *report.Report, opts options, stdout io.Writer) error {
	return errors.Join(
		save(opts.json, r.WriteJSON),
		r.WriteTables(stdout),
		save(opts.plot, func(w io.Writer) error { return r.WritePlot(w, plotFormat(opts.plot)) }),
	)
}

func plotFormat(path string) report.Format { return report.Format(filepath.Ext(path)) }

func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

// checkWritable leaves the file as it finds it, so a run that fails keeps the
// figures of the last.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		return file.Close()
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(path))
}
