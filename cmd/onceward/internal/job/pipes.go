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

// After the command has exited, a child may keep the pipes open. That child may be passing on the
// command's last lines, as tee does after `exec > >(tee log)`, or it may run for days. So we go on
// reading, but only within these limits.
const (
	lingerIdle  = time.Second     // the longest wait for the next output
	lingerTotal = 3 * time.Second // the total of all such waits
	lingerPoll  = 5 * time.Millisecond

	// maxLateBytes is more than a record can keep, and more than a pipe can hold.
	maxLateBytes = 2 << 20
)

// pipes carry a job's standard output and standard error, in that order.
type pipes struct {
	readers, writers [2]*os.File
	states           [2]pipeState // the state of each pipe when we stopped reading
	drain            *drain
}

type pipeState int

const (
	closed pipeState = iota
	quiet            // A child has it open, and has stopped writing.
	busy             // A child is still writing.
)

// truncatedNotice is added to the output if a child was still printing when we stopped reading, so
// that neither the first caller nor a replay takes that output to be complete.
const truncatedNotice = "onceward: the command has exited and a child of it is still printing; the rest of that output is discarded\n"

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
		// Passing a file to a child puts it in blocking mode, in which deadlines do not work, so
		// undo that. Fd can have the same effect, and must not be called on a reader after this.
		err = syscall.SetNonblock(int(p.readers[i].Fd()), true)
	}
	if err != nil {
		p.close()
		// The cause is not wrapped, because callers take fs.ErrNotExist to mean a missing command.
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
		copying.Go(func() { p.states[i] = copyPipe(to[i], reader) })
	}
	return func() {
		for _, reader := range p.readers {
			_ = reader.SetReadDeadline(time.Now())
		}
		copying.Wait()
		if slices.Contains(p.states[:], busy) {
			_, _ = io.WriteString(stderr, truncatedNotice)
		}
	}
}

// copyPipe copies until the pipe's read deadline, which is set when the command exits. It then goes
// on within the linger limits, and returns the state in which it left the pipe.
//
// It lingers by polling, and counts only the polls that found the pipe empty. Time during which w
// was slow or this process was suspended therefore does not count, and nothing that the command
// wrote is lost. A second deadline could pass while there was still data to read.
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
	for copied := 0; waited < lingerTotal && copied <= maxLateBytes; {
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

// close closes our ends of the pipes. If a child still holds one open, the drain takes over.
func (p *pipes) close() {
	for i := range p.readers {
		_ = p.readers[i].Close()
		_ = p.writers[i].Close()
	}
	if p.drain != nil {
		p.drain.release(p.states != [2]pipeState{closed, closed})
	}
}
