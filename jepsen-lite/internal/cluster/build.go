package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/onceward/onceward/internal/testing/faulthook"
)

const module = "github.com/onceward/onceward"

// SourceDir returns the root of the source that the working directory is in.
func SourceDir(ctx context.Context) (string, error) {
	dir, err := runGo(ctx, "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", fmt.Errorf("jepsen-lite builds onceward, so it needs Go and must be run inside onceward's source: %w", err)
	}
	return dir, nil
}

// Build compiles onceward, with its fault hooks, to binary.
func Build(ctx context.Context, binary string) error { return BuildOverlaid(ctx, binary, "") }

// BuildOverlaid is Build, with the files that `go build -overlay` replaces.
func BuildOverlaid(ctx context.Context, binary, overlay string) error {
	_, err := runGo(ctx, "build", "-buildvcs=false", "-tags", faulthook.BuildTag, "-overlay", overlay, "-o", binary, module+"/cmd/onceward")
	return err
}

func runGo(ctx context.Context, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(out)), nil
}
