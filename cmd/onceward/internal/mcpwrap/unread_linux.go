package mcpwrap

import (
	"io"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// unreadCounter returns a function that gives an upper bound on the bytes that were written to out
// and not yet read. The bound is always zero unless out is a pipe or a socket.
func unreadCounter(in io.Reader, out io.Writer) func() int64 {
	info := statOf(out)
	if info == nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return func() int64 { return 0 }
	}
	file := out.(*os.File)
	if info.Mode()&os.ModeNamedPipe != 0 {
		return func() int64 { return queuedBytes(file, unix.TIOCINQ) }
	}
	// When the peer closes a socket, the kernel discards its unread bytes and sets an error on our
	// end. A read clears that error. So if the socket is also our input, we must assume that any
	// hang-up discarded something.
	discarded := int16(unix.POLLERR)
	if os.SameFile(info, statOf(in)) {
		discarded |= unix.POLLHUP
	}
	return func() int64 {
		// Take the count first. The kernel sets the error before it discards the bytes, so a count
		// that fell for that reason is always followed by the error.
		unread := queuedBytes(file, unix.TIOCOUTQ)
		if events(file)&discarded == 0 {
			return unread
		}
		return math.MaxInt64
	}
}

// statOf returns nil if stream is not an open file.
func statOf(stream any) (info os.FileInfo) {
	if file, ok := stream.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

// queuedBytes returns the count that an ioctl such as TIOCINQ reports, or zero if it fails.
func queuedBytes(file *os.File, request uint) int64 {
	var count uint32
	control(file, func(fd uintptr) { count, _ = unix.IoctlGetUint32(int(fd), request) })
	return int64(count)
}

// events returns the error and hang-up events of file, and does not wait for any.
func events(file *os.File) int16 {
	polled := []unix.PollFd{{}}
	control(file, func(fd uintptr) {
		polled[0].Fd = int32(fd)
		_, _ = unix.Poll(polled, 0)
	})
	return polled[0].Revents
}

// control calls use with file's descriptor. Unlike file.Fd, it keeps the descriptor open meanwhile.
func control(file *os.File, use func(fd uintptr)) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(use)
	}
}
