package job

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// tagChildren does nothing on macOS, where a job's processes are recognised only by their
// environment.
func tagChildren(tag) (untag func()) { return func() {} }

// listProcesses returns the live processes by pid. With -E, ps prints the
// environment after the command, for the processes that we may inspect.
func listProcesses() (map[int]*process, error) {
	listing, err := exec.Command("/bin/ps", "-axEww", "-o", "pid=,ppid=,pgid=,stat=,command=").Output()
	if err != nil {
		return nil, err
	}
	all := map[int]*process{}
	for line := range strings.Lines(string(listing)) {
		words := strings.Fields(line)
		if len(words) < 5 || strings.HasPrefix(words[3], "Z") {
			continue
		}
		p := &process{name: filepath.Base(words[4]), tags: tagsInEnvironment(words[5:])}
		p.pid, _ = strconv.Atoi(words[0])
		p.parent, _ = strconv.Atoi(words[1])
		p.group, _ = strconv.Atoi(words[2])
		p.session, _ = syscall.Getsid(p.pid)
		all[p.pid] = p
	}
	return all, nil
}
