package cluster

import (
	"context"

	"github.com/onceward/onceward/internal/harness/launch"
	"github.com/onceward/onceward/internal/testing/faulthook"
)

// Build compiles the program that runs the nodes to the file binary: the simulator, or else onceward
// with its fault hooks. If overlay is not empty, it is the absolute path of a file in the format of
// `go build -overlay`, which replaces some of the source.
func Build(ctx context.Context, binary string, simulated bool, overlay string) error {
	flags := []string{"-buildvcs=false", "-overlay", overlay}
	if simulated {
		return launch.BuildPackage(ctx, binary, "./jepsen-lite/internal/simulator", flags...)
	}
	return launch.Build(ctx, binary, append(flags, "-tags", faulthook.BuildTag)...)
}
