package program

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// maxInterpreters limits how many levels are checked when a script's interpreter is itself a
// script.
const maxInterpreters = 4

// Some "#!" lines work despite a carriage return: Perl ignores one after its switches, and env -S
// treats one as a space. If the interpreter is a shell, though, it would still fail on each later
// line.
var (
	toleratesCR = regexp.MustCompile(`^\s*\S*/(perl[\d.]* +-|env +-S)`)
	shell       = regexp.MustCompile(`\b(ba|da|k|z)?sh\b`)
)

// checkScript returns an error if the "#!" line of the file at path certainly cannot work. Doubtful
// cases are left for the system to judge.
func checkScript(path string, depth int) error {
	head := string(readHead(path))
	line, _, whole := strings.Cut(head, "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	if !isScript || depth == 0 {
		return nil
	}
	if toleratesCR.MatchString(line) && !shell.MatchString(line) {
		line = strings.TrimSuffix(line, "\r")
	}
	if strings.Contains(line, "\r") {
		return notFound("it has Windows (CRLF) line ends, which put a carriage return in its #! line; convert it to LF, as dos2unix does")
	}
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(words) == 0 || !whole && len(head) == headBytes {
		return nil
	}
	interpreter := words[0]
	if !strings.Contains(interpreter, "/") { // The system does not search PATH for it.
		interpreter = "./" + interpreter
	}
	if err := checkInterpreter(interpreter, depth); err != nil || filepath.Base(interpreter) != "env" {
		return err
	}
	return checkEnv(words[1:], depth)
}

func checkInterpreter(name string, depth int) error {
	path, err := exec.LookPath(name)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return notFound(fmt.Sprintf("its #! line names the interpreter %q, which was not found in PATH", name))
	case errors.Is(err, fs.ErrNotExist):
		return notFound(fmt.Sprintf("its #! line names the interpreter %q, which does not exist", name))
	case err != nil && !errors.Is(err, exec.ErrDot):
		return fmt.Errorf("its #! line names the interpreter %q, which is not executable", name)
	}
	if err := checkScript(path, depth-1); err != nil {
		return fmt.Errorf("its interpreter %q: %w", name, err)
	}
	return nil
}

// checkEnv checks the interpreter that env would run, given the words after it on the "#!" line.
func checkEnv(words []string, depth int) error {
	split := runtime.GOOS != "linux" // Linux passes the rest of the line as one argument.
	if len(words) > 0 && strings.HasPrefix(words[0], "-S") {
		split, words = true, strings.Fields(strings.Join(words, " ")[len("-S"):])
	}
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "-"), strings.HasPrefix(word, "PATH="), strings.ContainsAny(word, `$"'\#`), os.Getenv("PATH") == "":
			return nil // We cannot tell what env would look for, or where.
		case strings.Contains(word, "="):
		case !split && len(words) > 1:
			return notFound("env would take the rest of its #! line for the name of one interpreter; write env -S to pass arguments")
		default:
			return checkInterpreter(word, depth)
		}
	}
	return nil
}
