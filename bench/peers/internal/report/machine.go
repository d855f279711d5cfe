package report

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// Machine describes where a run took place. Fields that come from /proc are empty on systems other
// than Linux.
type Machine struct {
	CPU         string `json:"cpu,omitempty"`
	Cores       int    `json:"cores"`
	MemoryBytes uint64 `json:"memory_bytes,omitempty"`
	OS          string `json:"os"`
	Filesystem  string `json:"filesystem,omitempty"` // the type of the one that held the data
	Go          string `json:"go"`
	GOGC        string `json:"gogc"`
}

// ThisMachine describes the machine, and the filesystem of dir, which must be
// absolute and free of symbolic links.
func ThisMachine(dir string) Machine {
	kibibytes, _ := strconv.ParseUint(procField("meminfo", `(?m)^MemTotal:\s*(\d+) kB`), 10, 64)
	return Machine{
		CPU:         procField("cpuinfo", `(?m)^model name\s*: (.*)`),
		Cores:       runtime.NumCPU(),
		MemoryBytes: kibibytes << 10,
		OS:          strings.TrimSpace(runtime.GOOS + "/" + runtime.GOARCH + " " + proc("sys/kernel/osrelease")),
		Filesystem:  filesystem(proc("self/mounts"), dir),
		Go:          runtime.Version(),
		GOGC:        cmp.Or(os.Getenv("GOGC"), "100"),
	}
}

func (m Machine) String() string {
	parts := []string{fmt.Sprintf("%d cores", m.Cores)}
	if m.CPU != "" {
		parts[0] += " of " + m.CPU
	}
	if m.MemoryBytes > 0 {
		parts = append(parts, fmt.Sprintf("%.1f GiB", float64(m.MemoryBytes)/(1<<30)))
	}
	if m.Filesystem != "" {
		parts = append(parts, m.Filesystem)
	}
	return strings.Join(append(parts, m.OS, m.Go), ", ")
}

// filesystem returns the type of the innermost mount that holds dir.
func filesystem(mounts, dir string) (kind string) {
	longest := 0
	for line := range strings.Lines(mounts) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		point := strings.TrimSuffix(strings.ReplaceAll(fields[1], `\040`, " "), "/") + "/"
		if strings.HasPrefix(dir+"/", point) && len(point) >= longest {
			longest, kind = len(point), fields[2]
		}
	}
	return kind
}

func proc(file string) string {
	text, _ := os.ReadFile("/proc/" + file) // only Linux has these files
	return string(text)
}

func procField(file, pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(proc(file)); match != nil {
		return match[1]
	}
	return ""
}
