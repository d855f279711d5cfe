package job

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/api/once"
)

const (
	// maxListings bounds the loops that list the processes again until no new one appears.
	maxListings = 100

	// maxNamed is how many processes a message names.
	maxNamed = 10

	// Two tags must fit in one resource limit; see tagChildren.
	tagBits = 31
	tagMask = 1<<tagBits - 1
)

// tag identifies the job of one grant. It is a hash of the grant, so anyone who knows the grant can
// compute it, and the job's processes inherit it. Nothing is written to disk, so there is no file
// to clean up, and no recorded pid that another process could reuse.
type tag uint64

func tagOf(grant once.Grant) tag {
	return hashTag(grant.DownstreamKey(), fmt.Sprint(uint64(grant.Token)))
}

func hashTag(downstreamKey, token string) tag {
	sum := sha256.Sum256([]byte(downstreamKey + " " + token))
	return tag(binary.BigEndian.Uint64(sum[:]) & tagMask)
}

// tagsInEnvironment returns the tag of the grant that env names, if it names one.
func tagsInEnvironment(env []string) []tag {
	var key, token string
	for _, variable := range env {
		switch name, value, _ := strings.Cut(variable, "="); name {
		case keyVariable:
			key = value
		case tokenVariable:
			token = value
		}
	}
	if key == "" {
		return nil
	}
	return []tag{hashTag(key, token)}
}

// process is a live process. A zombie does not count, because it can have no further effect.
type process struct {
	pid, parent, group, session int

	name string
	tags []tag
}

// byTag returns the processes of each job, ordered by pid. A process belongs to a job if it or any
// of its ancestors has the job's tag. Ancestors count because a program such as sudo gives its
// child a fresh environment and fresh limits, which drops the tag.
func byTag(all map[int]*process) map[tag][]*process {
	jobs := map[tag][]*process{}
	for _, pid := range slices.Sorted(maps.Keys(all)) {
		var tags []tag
		for _, p := range lineage(all, pid) {
			tags = append(tags, p.tags...)
		}
		slices.Sort(tags)
		for _, id := range slices.Compact(tags) {
			jobs[id] = append(jobs[id], all[pid])
		}
	}
	return jobs
}

// lineage returns a process and its living ancestors.
func lineage(all map[int]*process, pid int) (line []*process) {
	// The length is bounded because a reused pid could make a cycle of parents.
	for p := all[pid]; p != nil && len(line) < len(all); p = all[p.parent] {
		line = append(line, p)
	}
	return line
}

// Running is a snapshot of the jobs that have live processes on this machine.
type Running struct{ jobs map[tag][]*process }

// ListRunning finds the jobs among all the processes that are visible to this one.
func ListRunning() (Running, error) {
	all, err := listProcesses()
	if err != nil {
		return Running{}, fmt.Errorf("could not list this machine's processes: %w", err)
	}
	return Running{byTag(all)}, nil
}

// Alive names the live processes of grant's job, as in "pid 7 (sh), pid 8 (sleep)".
// It returns "" if there are none. Arguments are left out, as they may be secret.
func (s Running) Alive(grant once.Grant) string {
	var names []string
	alive := s.jobs[tagOf(grant)]
	for _, p := range alive[:min(len(alive), maxNamed)] {
		names = append(names, fmt.Sprintf("pid %d (%s)", p.pid, p.name))
	}
	if len(alive) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(alive)-maxNamed))
	}
	return strings.Join(names, ", ")
}
