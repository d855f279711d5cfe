// Package sim simulates computers, with their disks, their clocks and the network between them, so
// that whole clusters can run in one process. Under testing/synctest their time is fake too, and
// passes at once whenever every goroutine is waiting.
//
// A goroutine cannot be killed, so a crash works the other way round. The computer moves on to a
// copy of its disk, and the old process is left with the original and no network. Nothing that it
// does from then on can be seen, and the caller closes it at leisure.
//
// The same seed gives the same kind of run, but not the same run, because Go's scheduler decides
// the order of events that fall at one instant.
package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/onceward/onceward/internal/env"
)

// Computer is a host on a [Network], with a disk and clocks. It runs one process at a time.
type Computer struct {
	Name  string // also its host name
	Clock Clock

	network *Network

	mu      sync.Mutex
	random  *rand.Rand
	disk    *Disk
	faults  []*DiskFault // replaced, and never edited
	kill    func()       // cuts off the latest process
	powerOn func()       // undoes the silence of a power loss
}

// DiskFault is called before each operation on a disk. It may delay the operation or make it fail.
// It must stop waiting when ctx ends, which means that the process has been killed.
//
// A fault must not wait where its caller holds a [sync.Mutex] that others want, or fake time stops
// for good. The store holds none across I/O, but Pebble does while it opens and closes.
type DiskFault func(ctx context.Context, op errorfs.Op) error

// NewComputer returns a computer with an empty disk. The seed decides its ids, and what survives
// when it loses power.
func NewComputer(network *Network, name string, seed uint64) *Computer {
	return &Computer{
		Name: name, network: network, random: rand.New(rand.NewPCG(seed, 0)), disk: NewDisk(),
		kill: func() {}, powerOn: func() {},
	}
}

// Process is what one run of a program has of its computer.
type Process struct {
	Env *env.Env
	*Endpoint
}

// Start returns a new process, and turns the power on if it was off.
func (c *Computer) Start() Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.powerOn()
	disk, endpoint := c.disk, c.network.Attach(c.Name)
	life, end := context.WithCancel(context.Background())
	c.kill = func() { endpoint.Close(); end() }
	disk.Before(func(op errorfs.Op) error { return c.inject(life, op) })
	return Process{&env.Env{FS: disk, Lock: disk.Lock, Dial: endpoint.Dial, Clocks: &c.Clock, Random: c.draw}, endpoint}
}

func (c *Computer) draw() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.random.Uint64()
}

// Disk returns the disk. Each crash replaces it with a copy.
func (c *Computer) Disk() *Disk {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.disk
}

// Kill ends the process as SIGKILL would. Its connections are closed, and all that it wrote stays.
func (c *Computer) Kill() { c.Replace((*Disk).Copy) }

// Wipe kills the process, and empties the disk.
func (c *Computer) Wipe() { c.Replace(func(*Disk) *Disk { return NewDisk() }) }

// Replace kills the process, and replaces the disk with the result of next.
func (c *Computer) Replace(next func(old *Disk) *Disk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kill() // first, so that no reply can leave for a write that the copy lacks
	c.disk = next(c.disk)
}

// LosePower turns the computer off until the next Start. Its peers hear nothing more from it, and
// its disk keeps only some of what was not synced.
func (c *Computer) LosePower(kept Kept) {
	silence := c.network.Harm(Harm{Links: LinksOf(c.Name), Hold: true})
	c.Replace(func(old *Disk) *Disk {
		c.powerOn() // in case it was off already
		c.powerOn = silence
		c.Clock.Reboot()
		return old.AfterLoss(kept, c.random)
	})
}

// AddFault puts a fault of the disk in force, for this process and later ones, until undo is called.
func (c *Computer) AddFault(fault DiskFault) (undo func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(slices.Clip(c.faults), &fault)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.faults = slices.DeleteFunc(slices.Clone(c.faults), func(f *DiskFault) bool { return f == &fault })
	}
}

// Stall blocks the operations that match until undo is called.
func (c *Computer) Stall(matches func(errorfs.Op) bool) (undo func()) {
	over := make(chan struct{})
	remove := c.AddFault(func(ctx context.Context, op errorfs.Op) error {
		if matches(op) {
			select {
			case <-over:
			case <-ctx.Done():
			}
		}
		return nil
	})
	return sync.OnceFunc(func() { remove(); close(over) })
}

func (c *Computer) inject(life context.Context, op errorfs.Op) error {
	c.mu.Lock()
	faults := c.faults
	c.mu.Unlock()
	for _, fault := range faults {
		select {
		case <-life.Done(): // The disk of a dead process has no faults, so that it can close.
			return nil
		default:
		}
		if err := (*fault)(life, op); err != nil {
			return err
		}
	}
	return nil
}
