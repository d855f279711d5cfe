package loopback

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/procfs"
)

// socket is what the kernel knows of one end of a TCP connection.
type socket struct {
	uid   int
	inode uint64 // It is zero once the socket has been closed.
}

var errNoSocket = errors.New("its socket is not on this machine")

// findSocket returns the socket whose local address is from and whose remote address is to. Netlink
// finds it in constant time, while /proc lists every socket. So /proc is only a fallback, for
// kernels and sandboxes that lack sock_diag. It is tried after any failure, because a missing
// sock_diag can give the same error as a missing socket.
func findSocket(from, to netip.AddrPort) (socket, error) {
	if !from.IsValid() {
		return socket{}, errNoSocket
	}
	if s, err := askNetlink(from, to); err == nil {
		return s, nil
	}
	return searchProc(from, to)
}

// These are the messages of sock_diag(7), as linux/inet_diag.h lays them out.
type (
	diagID struct {
		SourcePort, DestinationPort [2]byte // Ports and addresses are in network order.
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      uint64
	}
	diagRequest struct {
		Header           syscall.NlMsghdr
		Family, Protocol uint8
		_                [2]byte
		States           uint32
		ID               diagID
	}
	diagReply struct {
		Header     syscall.NlMsghdr
		_          [4]byte
		ID         diagID
		_          [3]uint32
		UID, Inode uint32
	}
)

const (
	sockDiagByFamily = 20
	anyCookie        = ^uint64(0)
)

func askNetlink(from, to netip.AddrPort) (socket, error) {
	request := diagRequest{Family: syscall.AF_INET6, Protocol: syscall.IPPROTO_TCP, ID: diagID{Cookie: anyCookie}}
	request.Header = syscall.NlMsghdr{Len: uint32(binary.Size(request)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST}
	if from.Addr().Is4() {
		request.Family = syscall.AF_INET // This also finds an IPv6 socket that has IPv4 addresses.
	}
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], from.Port())
	binary.BigEndian.PutUint16(request.ID.DestinationPort[:], to.Port())
	copy(request.ID.Source[:], from.Addr().AsSlice())
	copy(request.ID.Destination[:], to.Addr().AsSlice())
	message, _ := binary.Append(nil, binary.NativeEndian, request) // It fails only for a type of no fixed size.

	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return socket{}, err
	}
	defer syscall.Close(fd)
	if err := syscall.Sendto(fd, message, 0, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK}); err != nil {
		return socket{}, err
	}
	// The kernel has replied by the time that the send returns.
	var reply diagReply
	message = make([]byte, binary.Size(reply))
	n, _, err := syscall.Recvfrom(fd, message, syscall.MSG_DONTWAIT)
	if err != nil {
		return socket{}, err
	}
	// If there is no such connection, the kernel may return a listener on the same port instead.
	// Its destination port gives it away.
	_, err = binary.Decode(message[:n], binary.NativeEndian, &reply)
	if err != nil || reply.Header.Type != sockDiagByFamily || reply.ID.DestinationPort != request.ID.DestinationPort {
		return socket{}, errNoSocket
	}
	return socket{int(reply.UID), uint64(reply.Inode)}, nil
}

// procListing is the latest reading of /proc. With thousands of connections a reading takes a tenth
// of a second, and every caller that has hung up needs one, because netlink no longer finds it. So
// there is one reading at a time, and it serves all the searches that began before it did.
var procListing struct {
	sync.Mutex
	begun   atomic.Uint64 // This counts the readings.
	sockets map[[2]netip.AddrPort]socket
	err     error
}

func searchProc(from, to netip.AddrPort) (socket, error) {
	l := &procListing
	earlier := l.begun.Load()
	l.Lock()
	defer l.Unlock()
	if l.begun.CompareAndSwap(earlier, earlier+1) {
		l.sockets, l.err = readProc()
	}
	s, found := l.sockets[[2]netip.AddrPort{unmap(from), unmap(to)}]
	if l.err == nil && !found {
		return s, errNoSocket
	}
	return s, l.err
}

// readProc returns every TCP socket, by its local and its remote address.
func readProc() (map[[2]netip.AddrPort]socket, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	address := func(ip net.IP, port uint64) netip.AddrPort {
		a, _ := netip.AddrFromSlice(ip)
		return netip.AddrPortFrom(a.Unmap(), uint16(port))
	}
	sockets := map[[2]netip.AddrPort]socket{}
	for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		lines, err := list()
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A kernel may have no IPv6.
			return nil, err
		}
		for _, line := range lines {
			ends := [2]netip.AddrPort{address(line.LocalAddr, line.LocalPort), address(line.RemAddr, line.RemPort)}
			if _, listed := sockets[ends]; !listed {
				sockets[ends] = socket{int(line.UID), line.Inode}
			}
		}
	}
	return sockets, nil
}
