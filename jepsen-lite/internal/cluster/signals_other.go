//go:build !unix

package cluster

import (
	"errors"
	"os"
	"syscall"
)

func setPaused(*os.Process, bool) error {
	return errors.New("this system cannot pause a process; leave pause out of --faults")
}

func processAttributes() *syscall.SysProcAttr { return nil }
