package testkit

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/onceward/onceward/internal/harness/launch"
)

const (
	// minParallel is the least default of -parallel under [Main]. Go's default is the number of
	// cores, which suits tests that compute, and leaves a small machine idle while tests wait.
	minParallel = 8

	// ballastBytes makes the heap look larger to the garbage collector. Tests allocate much and keep
	// little, so they would otherwise spend a third of their time collecting.
	ballastBytes = 64 << 20
)

// KeepFilesInMemory puts temporary files in memory, where Linux has room for that and lets them be run.
// It is for tests that cannot observe a real sync, and would spend much of their time on those. Call it
// before [Main].
func KeepFilesInMemory() {
	const memory, execute = "/dev/shm", 1
	if usage, _ := vfs.Default.GetDiskUsage(memory); usage.AvailBytes < 4<<30 || os.Getenv("TMPDIR") != "" {
		return
	}
	probe := filepath.Join(memory, "onceward-"+rand.Text())
	defer func() { _ = os.Remove(probe) }()
	if os.WriteFile(probe, nil, 0o700) == nil && syscall.Access(probe, execute) == nil {
		_ = os.Setenv("TMPDIR", memory) // If this fails, the tests are only slower.
	}
}

// Main runs the tests of a package that starts processes, or that takes seconds. If a process that
// they start reports a data race, the package fails, even if the process was killed or its output
// was never read. A test that gives a process an environment of its own must pass GORACE on.
func Main(m *testing.M) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	parallel := minParallel
	if launch.Race { // The same tests then compute far more, and would starve each other.
		parallel /= 2
	} else {
		// Many processes share few cores, and each would spend much of its time looking for work for its
		// spare threads. Under the detector they keep those, since that is where races show.
		check(os.Setenv("GOMAXPROCS", "1"))
	}
	// The command line is parsed later, so a value that is given there still counts.
	check(flag.Set("test.parallel", strconv.Itoa(max(parallel, runtime.GOMAXPROCS(0)))))

	reports, err := os.MkdirTemp("", "onceward-races-")
	check(err)
	defer os.RemoveAll(reports)
	// By default the detector also holds up each successful exit for a second.
	check(os.Setenv("GORACE", fmt.Sprintf("%s atexit_sleep_ms=0 log_path=%q", os.Getenv("GORACE"), filepath.Join(reports, "race"))))

	defer runtime.KeepAlive(make([]byte, ballastBytes))
	m.Run()

	files, err := os.ReadDir(reports)
	check(err)
	var all strings.Builder
	for _, file := range files {
		report, err := os.ReadFile(filepath.Join(reports, file.Name()))
		check(err)
		all.Write(report)
	}
	if all.Len() > 0 {
		// Unlike os.Exit, a panic lets the deferred clean-ups run, here and in TestMain.
		panic("a process that the tests started has a data race:\n" + all.String())
	}
}
