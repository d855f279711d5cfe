package launch

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/onceward/onceward"

// SourceDir returns the root of onceward's source. The working directory must be in onceward's
// module, or in a module that requires it.
func SourceDir(ctx context.Context) (string, error) {
	dir, err := runGo(ctx, "", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", fmt.Errorf("this program builds onceward, so it needs Go and must be run inside onceward's source: %w", err)
	}
	return dir, nil
}

// Build compiles the onceward command to the file binary. The flags are passed to `go build`,
// which runs in [SourceDir].
func Build(ctx context.Context, binary string, flags ...string) error {
	return BuildPackage(ctx, binary, "./cmd/onceward", flags...)
}

// BuildPackage is like [Build], for any command of this module.
func BuildPackage(ctx context.Context, binary, pkg string, flags ...string) error {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return err
	}
	// A build from another module would use that module's versions of onceward's dependencies.
	root, err := SourceDir(ctx)
	if err != nil {
		return err
	}
	_, err = runGo(ctx, root, slices.Concat([]string{"build", "-o", binary}, flags, []string{pkg})...)
	return err
}

func runGo(ctx context.Context, dir string, args ...string) (stdout string, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
