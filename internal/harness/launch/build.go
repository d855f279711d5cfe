package launch

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/onceward/onceward"

// Build compiles the onceward command into dir, and returns its path. The
// working directory must be in onceward's module, or in one that requires it.
func Build(ctx context.Context, dir string) (string, error) {
	binary, err := filepath.Abs(filepath.Join(dir, "onceward"))
	if err != nil {
		return "", err
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find onceward's source: %w; run this inside it, with Go installed", err)
	}
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary, "./cmd/onceward")
	// From another module, it would get that module's versions of its dependencies.
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build onceward: %w\n%s", err, output)
	}
	return binary, nil
}
