package launch

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	module  = "github.com/onceward/onceward"
	command = "./cmd/onceward"
)

// SourceDir returns the root of onceward's source. The working directory must be in onceward's
// module, or in a module that requires it. Once a test has called SourceDir, Go's test cache
// replays its result only for as long as that source is unchanged.
func SourceDir(ctx context.Context) (string, error) {
	dir, err := runGo(ctx, "", nil, "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", fmt.Errorf("this program builds onceward, so it needs Go and must be run inside onceward's source: %w", err)
	}
	return dir, dependOn(dir)
}

// dependOn lists every directory under root. The test cache does not see what a child process such
// as the compiler reads, but it checks the size and time of each file in a directory that the test
// has listed. It ignores a path that does not start with the root of the test's own module (Go
// 1.26.8, cmd/go/internal/test/test.go:2050), so root is spelled from the working directory, and
// that path is not cleaned.
func dependOn(root string) error {
	wd, err := os.Getwd()
	if err != nil {
		return err
	}
	up, err := filepath.Rel(wd, root)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(wd+"/"+up), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return nil // The source is not in a directory that cannot be read.
	})
}

// Build compiles the onceward command to the file binary, with the race detector if this program
// has it. The flags are those of `go build`, and are used in [SourceDir].
func Build(ctx context.Context, binary string, flags ...string) error {
	return BuildPackage(ctx, binary, command, flags...)
}

// BuildPackage is like [Build], for any command of this module.
func BuildPackage(ctx context.Context, binary, pkg string, flags ...string) error {
	// A build from another module would use that module's versions of onceward's dependencies.
	source, err := SourceDir(ctx)
	if err != nil {
		return err
	}
	return build(ctx, source, binary, pkg, nil, append([]string{fmt.Sprint("-race=", Race)}, flags...))
}

// BuildPlain compiles the onceward command from the module in the directory source, and never with
// the race detector.
func BuildPlain(ctx context.Context, source, binary string) error {
	if !Race {
		return build(ctx, source, binary, command, nil, nil)
	}
	// None of this program's compiled packages is of use, so share the other configuration of .ci/run.
	return build(ctx, source, binary, command, []string{"CGO_ENABLED=0"}, []string{"-race=false", "-trimpath", "-gcflags=all=-N -l -dwarf=false"})
}

// build has `go run` copy the command in place of running it. Unlike `go build`, that keeps the
// linked file in Go's build cache, which saves seconds in each package of tests.
func build(ctx context.Context, source, binary, pkg string, env, flags []string) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	_, err = runGo(ctx, source, env, slices.Concat([]string{"run", "-exec", "cp -f"}, flags, []string{pkg, binary})...)
	return err
}

func runGo(ctx context.Context, dir string, env []string, args ...string) (stdout string, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
