package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Await calls probe at the given interval until it succeeds. The argument what names the awaited
// event in errors, as in "n1 to answer".
//
// Await gives up when ctx ends, after two minutes, or as soon as one of the servers has crashed.
// It does not say why a server crashed, because that server's [Process.Close] will.
func Await(ctx context.Context, what string, servers []*Process, interval time.Duration, probe func(context.Context) error) error {
	deadline := time.Now().Add(timeout)
	for poll := time.Tick(interval); ; <-poll {
		err := probe(ctx)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case slices.ContainsFunc(servers, (*Process).Crashed):
			return fmt.Errorf("a server ended during the wait for %s", what)
		case time.Now().After(deadline):
			err = fmt.Errorf("waited %s for %s: %w", timeout, what, err)
			for _, p := range servers {
				err = errors.Join(err, p.errorWithLog("may know why"))
			}
			return err
		}
	}
}
