// Package program starts a program that a user has named, and explains why if it cannot.
//
// The system's own errors are misleading. A script with CRLF line ends fails with "no such file or
// directory". Worse, a script that begins with "#!/usr/bin/env" starts even if its interpreter is
// missing, and env's exit status would then be recorded as the script's.
package program

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// headBytes is how much of a file Linux reads to find its "#!" line.
const headBytes = 256

// Start is cmd.Start, with an error that names the cause and the remedy. After an
// error nothing has run. The error is an [fs.ErrNotExist] if the program or its
// interpreter was not found. It shows no argument, since those may be secret.
//
// The command must use this process's directory and PATH.
func Start(cmd *exec.Cmd) error {
	err := cmd.Err
	if err == nil {
		err = checkScript(cmd.Path, maxInterpreters)
	}
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot start %.500q: %w", Name(cmd.Args[0]), explain(cmd, err))
}

// Name returns a command's first word in a form that is safe to show or store. A word that names no
// file may be a whole command line or a variable assignment, given by mistake. Such a word is cut
// off at its first space or equals sign, because the rest could hold a secret.
func Name(word string) string {
	end := strings.IndexAny(word, " \t\n=")
	if end < 0 {
		return word
	}
	if _, err := exec.LookPath(word); err == nil || exists(word) {
		return word
	}
	return word[:end+1] + "…"
}

// notFound is an error with its own message that matches [fs.ErrNotExist].
type notFound string

func (e notFound) Error() string { return string(e) }
func (notFound) Unwrap() error   { return fs.ErrNotExist }

// explain returns the cause of err, without the program's name.
func explain(cmd *exec.Cmd, err error) error {
	missing := errors.Is(err, exec.ErrNotFound) || errors.Is(err, syscall.ENOENT)
	word := cmd.Args[0]
	switch {
	case missing && Name(word) != word:
		return notFound("there is no such program; give each argument separately, and use env or sh -c for variables")
	case errors.Is(err, exec.ErrNotFound):
		return notFound("it was not found in PATH")
	case missing && exists(cmd.Path):
		return notFound("the interpreter or dynamic loader that it needs is missing")
	case errors.Is(err, syscall.EACCES):
		return errors.New("permission denied; it must be a file that you may execute, as after chmod +x")
	case errors.Is(err, syscall.ENOEXEC):
		return explainFormat(readHead(cmd.Path))
	case errors.As(err, new(*exec.Error)), errors.As(err, new(*fs.PathError)):
		return errors.Unwrap(err)
	}
	return err
}

// explainFormat says why the system cannot execute a file that starts with head.
func explainFormat(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("\uFEFF")):
		return errors.New("it starts with a byte order mark, where #! must come first; save it as UTF-8 without one")
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")):
		return errors.New("it is in UTF-16, with a byte order mark where #! must come first; save it as UTF-8 without one")
	case bytes.HasPrefix(head, []byte("#!")):
		return errors.New("its #! line names no interpreter that this machine can run")
	case bytes.IndexByte(head, 0) >= 0:
		return errors.New("it is neither a script with a #! line nor a program for this kind of machine")
	}
	return errors.New("it has no #! line at its very start; add one, such as #!/bin/sh")
}

// readHead returns the start of a regular file, or nothing if it cannot be read.
func readHead(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, headBytes))
	return head
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
