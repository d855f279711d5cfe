package mcpwrap

import (
	"io"
	"math"
	"os"
	"syscall"
	"unsafe"
)

// The events of poll(2), which package syscall lacks.
const (
	pollError  = 0x8
	pollHangUp = 0x10
)

// unreadCounter returns a function that says how many of the bytes written to out,
// at most, its reader has not taken. Only a pipe or a socket has any.
func unreadCounter(in io.Reader, out io.Writer) func() int64 {
	info := statOf(out)
	if info == nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return func() int64 { return 0 }
	}
	file := out.(*os.File)
	if info.Mode()&os.ModeNamedPipe != 0 {
		return func() int64 { return ioctl(file, syscall.TIOCINQ) }
	}
	// A peer that closes a socket discards what it has not read, and leaves an error in
	// its place. A read clears that error, so if the socket is also our input, any
	// hang-up may have discarded something.
	discarded := int16(pollError)
	if os.SameFile(info, statOf(in)) {
		discarded |= pollHangUp
	}
	return func() int64 {
		// The count comes first, since the error is set before the bytes are discarded.
		if unread := ioctl(file, syscall.TIOCOUTQ); events(file)&discarded == 0 {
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

func ioctl(file *os.File, request uintptr) int64 {
	var count int32
	control(file, func(fd uintptr) {
		_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&count)))
	})
	return int64(count)
}

// events polls file without waiting.
func events(file *os.File) int16 {
	var pollFD struct {
		fd            int32
		wanted, found int16
	}
	control(file, func(fd uintptr) {
		pollFD.fd = int32(fd)
		_, _, _ = syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&pollFD)), 1, uintptr(unsafe.Pointer(new(syscall.Timespec))), 0, 0, 0)
	})
	return pollFD.found
}

func control(file *os.File, use func(fd uintptr)) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(use)
	}
}
