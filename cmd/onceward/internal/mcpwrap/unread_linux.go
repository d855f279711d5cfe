package mcpwrap

import (
	"io"
	"os"
	"syscall"
	"unsafe"
)

// hasUnread reports whether w is a pipe or a socket with bytes that its reader has
// not taken yet.
func hasUnread(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 {
		return false
	}
	request, unread := uintptr(syscall.TIOCINQ), int32(0)
	if info.Mode()&os.ModeSocket != 0 {
		request = syscall.TIOCOUTQ
	}
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) {
			_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&unread)))
		})
	}
	return unread > 0
}
