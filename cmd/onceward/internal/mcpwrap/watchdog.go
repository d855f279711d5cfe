package mcpwrap

import (
	"fmt"
	"os/exec"
	"syscall"
)

// startWatchdog starts a process that stops a process group if the wrapper dies. Otherwise a client
// that kills the wrapper, or the wrapper's group, would leave the server running. Pdeathsig is not
// enough, because it does not reach the children of a launcher such as npx.
//
// The watchdog waits for the end of its input, which the kernel closes however the wrapper dies.
func startWatchdog(group int) (stop func(), _ error) {
	script := fmt.Sprintf("trap '' HUP INT TERM; read line; kill -TERM -%d && sleep %g && kill -KILL -%[1]d", group, termGrace.Seconds())
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // It must not die with our group.
	if _, err := cmd.StdinPipe(); err != nil {           // cmd holds the pipe open until Wait.
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
}
