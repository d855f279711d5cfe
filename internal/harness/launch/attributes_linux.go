package launch

import "syscall"

// attributes keep the terminal's signals from a node, and end it with this program.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
