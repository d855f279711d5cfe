package loopback

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"net/netip"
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

func searchProc(from, to netip.AddrPort) (socket, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return socket{}, err
	}
	is := func(ip net.IP, port uint64, a netip.AddrPort) bool {
		return port == uint64(a.Port()) && ip.Equal(a.Addr().AsSlice())
	}
	for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} {
		lines, err := list()
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // A kernel may have no IPv6.
			return socket{}, err
		}
		for _, line := range lines {
			if is(line.LocalAddr, line.LocalPort, from) && is(line.RemAddr, line.RemPort, to) {
				return socket{int(line.UID), line.Inode}, nil
			}
		}
	}
	return socket{}, errNoSocket
}
