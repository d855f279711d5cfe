package job

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// After the command has exited, a child may keep the pipes open. It may be passing
// on the command's own last lines, as tee does after `exec > >(tee log)`, or it may
// run for days. So we read on, but within these limits.
const (
	lingerIdle = time.Second     // spent waiting for the next output
	linger     = 3 * time.Second // spent waiting on an empty pipe, in all
	lingerPoll = 5 * time.Millisecond

	// maxLateBytes is more than a record can keep, and than a pipe can hold.
	maxLateBytes = 2 << 20
)

// pipes carry a job's standard output and standard error, in that order.
type pipes struct {
	readers, writers [2]*os.File
	left             [2]pipeState // when we stopped reading
	drain            *drain
}

type pipeState int

const (
	closed pipeState = iota
	quiet            // A child has it open, and has stopped writing.
	busy             // A child is still writing.
)

// cutNotice ends the output of a job whose child was still printing, so that neither
// the first caller nor a replay takes that output for the whole.
const cutNotice = "onceward: the command has exited and a child of it is still printing; the rest of that output is discarded\n"

func openPipes() (*pipes, error) {
	p := new(pipes)
	var err error
	for i := 0; i < len(p.readers) && err == nil; i++ {
		p.readers[i], p.writers[i], err = os.Pipe()
	}
	if err == nil {
		p.drain, err = startDrain(p.readers[:])
	}
	for i := 0; i < len(p.readers) && err == nil; i++ {
		// Fd makes a file blocking, as does passing it to a child, and that would
		// disable its deadline. So Fd must not be called on a reader after this.
		err = syscall.SetNonblock(int(p.readers[i].Fd()), true)
	}
	if err != nil {
		p.close()
		// The cause is not wrapped, so that it cannot pass for a missing command.
		return nil, fmt.Errorf("could not set up a reader for the command's output: %s", err.Error())
	}
	return p, nil
}

// copyTo starts to copy the output of a job that has been started. Call finish
// once its command has exited.
func (p *pipes) copyTo(stdout, stderr io.Writer) (finish func()) {
	to := []io.Writer{stdout, stderr}
	var copying sync.WaitGroup
	for i, reader := range p.readers {
		_ = p.writers[i].Close()
		copying.Go(func() { p.left[i] = copyPipe(to[i], reader) })
	}
	return func() {
		for _, reader := range p.readers {
			_ = reader.SetReadDeadline(time.Now())
		}
		copying.Wait()
		if slices.Contains(p.left[:], busy) {
			_, _ = io.WriteString(stderr, cutNotice)
		}
	}
}

// copyPipe copies until the pipe's deadline, and then lingers. Time spent in w does
// not count as lingering, so a slow reader loses nothing that the command wrote.
func copyPipe(w io.Writer, pipe *os.File) pipeState {
	if _, err := io.Copy(w, pipe); err == nil {
		return closed
	}
	conn, err := pipe.SyscallConn()
	if err != nil {
		return busy
	}
	buffer := make([]byte, 64<<10)
	var waited, idle time.Duration
	for copied := 0; waited < linger && copied <= maxLateBytes; {
		var n int
		_ = conn.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), buffer) })
		switch {
		case err != nil && idle >= lingerIdle:
			return quiet
		case err != nil: // The pipe is empty.
			time.Sleep(lingerPoll)
			waited, idle = waited+lingerPoll, idle+lingerPoll
		case n == 0:
			return closed
		default:
			_, _ = w.Write(buffer[:n])
			copied, idle = copied+n, 0
		}
	}
	return busy
}

// close leaves the pipes to the drain if a child still holds one.
func (p *pipes) close() {
	for i := range p.readers {
		_ = p.readers[i].Close()
		_ = p.writers[i].Close()
	}
	if p.drain != nil {
		p.drain.release(p.left != [2]pipeState{closed, closed})
	}
}
