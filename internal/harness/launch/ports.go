package launch

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// ReservePorts returns n free loopback addresses. They stay free until the reservation is closed,
// however often a server stops listening on them and starts again.
//
// The ports lie below the range from which the system picks ephemeral ports, so no outgoing
// connection takes one. They come from one block, and the reservation is a listener on the first
// port of that block, which keeps other callers out of it, even those in other processes.
func ReservePorts(n int) (addrs []string, reservation io.Closer, err error) {
	const first, blocks, blockSize = 20000, 300, 32
	address := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
	for range blocks {
		base := first + blockSize*rand.N(blocks)
		lock, err := net.Listen("tcp", address(base))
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
			return free, lock, nil
		}
		_ = lock.Close()
	}
	return nil, nil, fmt.Errorf("found no block of %d free ports from %d to %d", n, first, first+blocks*blockSize)
}
