package cluster

import "syscall"

// dieWithParent leaves no node behind, even if the harness is killed.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
