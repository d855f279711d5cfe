package launch

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// Reserve returns n free loopback addresses that stay free until the closer is
// closed, however often a server leaves and takes them.
//
// They lie below the range from which the system picks ports for itself. The
// closer holds the port before them, which keeps other callers out of the block.
func Reserve(n int) ([]string, io.Closer, error) {
	const first, blocks, blockSize = 20000, 300, 32
	address := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
	for range blocks {
		base := first + blockSize*rand.N(blocks)
		guard, err := net.Listen("tcp", address(base))
		if err != nil {
			continue
		}
		var free []string
		for port := base + 1; port < base+blockSize && len(free) < n; port++ {
			if l, err := net.Listen("tcp", address(port)); err == nil && l.Close() == nil {
				free = append(free, address(port))
			}
		}
		if len(free) == n {
			return free, guard, nil
		}
		_ = guard.Close()
	}
	return nil, nil, fmt.Errorf("found no block of %d free ports from %d to %d", n, first, first+blocks*blockSize)
}
