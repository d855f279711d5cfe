package cluster

import (
	"context"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/faulthook"
)

// Build compiles onceward, with its fault hooks, to the file binary.
func Build(ctx context.Context, binary string) error { return BuildOverlaid(ctx, binary, "") }

// BuildOverlaid is like [Build], but replaces some source files. overlay is the absolute path of a
// file in the format of `go build -overlay`.
func BuildOverlaid(ctx context.Context, binary, overlay string) error {
	return launch.Build(ctx, binary, "-buildvcs=false", "-tags", faulthook.BuildTag, "-overlay", overlay)
}
