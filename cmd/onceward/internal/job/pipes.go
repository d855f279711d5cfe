package job

import (
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// After the command has exited, a child may keep the pipes open. It may be passing
// on the command's own last lines, as tee does after `exec > >(tee log)`, or it may
// run for days. So we read on, but within these limits.
const (
	linger     = 250 * time.Millisecond // spent waiting on an empty pipe, in all
	lingerPoll = 5 * time.Millisecond

	// maxLateBytes is the most that a pipe can hold, unless root has enlarged it.
	maxLateBytes = 1 << 20
)

// pipes carry a job's standard output and standard error, in that order.
type pipes struct {
	readers, writers [2]*os.File
	held             [2]bool // A child still had the pipe open when we stopped reading.
	drain            *drain
}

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
func (p *pipes) copyTo(to ...io.Writer) (finish func()) {
	var copying sync.WaitGroup
	for i, reader := range p.readers {
		_ = p.writers[i].Close()
		copying.Go(func() { p.held[i] = !copyPipe(to[i], reader) })
	}
	return func() {
		for _, reader := range p.readers {
			_ = reader.SetReadDeadline(time.Now())
		}
		copying.Wait()
	}
}

// copyPipe copies until the pipe's deadline, lingers, and reports whether it has
// reached the pipe's end. Time spent in w does not count as lingering, so a slow
// reader loses nothing that the command wrote.
func copyPipe(w io.Writer, pipe *os.File) (ended bool) {
	if _, err := io.Copy(w, pipe); err == nil {
		return true
	}
	conn, err := pipe.SyscallConn()
	if err != nil {
		return false
	}
	buffer := make([]byte, 64<<10)
	for waited, copied := time.Duration(0), 0; waited < linger && copied <= maxLateBytes; {
		var n int
		_ = conn.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), buffer) })
		switch {
		case err != nil: // The pipe is empty.
			time.Sleep(lingerPoll)
			waited += lingerPoll
		case n == 0:
			return true
		default:
			_, _ = w.Write(buffer[:n])
			copied += n
		}
	}
	return false
}

// close leaves the pipes to the drain if a child still holds one.
func (p *pipes) close() {
	for i := range p.readers {
		_ = p.readers[i].Close()
		_ = p.writers[i].Close()
	}
	if p.drain != nil {
		p.drain.release(p.held[0] || p.held[1])
	}
}
