package loopback

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Skip(err) // The machine may have no IPv6.
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// connect returns a socket of the user uid that is connected to the listener. Unlike
// net.Dial, it makes an IPv6 socket for an IPv4-mapped address.
func connect(t *testing.T, listener net.Listener, host string, uid int) *os.File {
	ip, port := netip.MustParseAddr(host), listener.Addr().(*net.TCPAddr).Port
	family, to := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Addr: ip.As16(), Port: port})
	if ip.Is4() {
		family, to = syscall.AF_INET, &syscall.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Skip(err)
	}
	file := os.NewFile(uintptr(fd), "socket")
	t.Cleanup(func() { _ = file.Close() })
	if err := file.Chown(uid, -1); err != nil {
		t.Skip("only root can give a socket to another user:", err)
	}
	if err := syscall.Connect(fd, to); err != nil {
		t.Fatal(err)
	}
	return file
}

func accept(t *testing.T, listener net.Listener) (conn net.Conn, local, remote netip.AddrPort) {
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn, conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
}

func TestBothWaysFindTheCallersUser(t *testing.T) {
	uid := os.Geteuid()
	if uid == 0 {
		uid = 4242
	}
	for host, address := range map[string]string{"127.0.0.1": "127.0.0.1:0", "::ffff:127.0.0.1": "127.0.0.1:0", "::1": "[::1]:0"} {
		t.Run(host, func(t *testing.T) {
			listener := listen(t, address)
			connect(t, listener, host, uid)
			_, local, remote := accept(t, listener)
			for way, find := range map[string]func(from, to netip.AddrPort) (socket, error){"netlink": askNetlink, "proc": searchProc} {
				if s, err := find(remote, local); err != nil || s.uid != uid || s.inode == 0 {
					t.Errorf("%s: got %+v, %v", way, s, err)
				}
				if s, err := find(local, netip.AddrPortFrom(local.Addr(), 1)); !errors.Is(err, errNoSocket) {
					t.Errorf("%s took a listener for a caller: %+v, %v", way, s, err)
				}
			}
		})
	}
}

func TestSearchesShareOnlyAReadingThatBeginsAfterThem(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	caller := connect(t, listener, "127.0.0.1", os.Geteuid())
	_, local, remote := accept(t, listener)
	if s, err := searchProc(remote, local); err != nil || s.inode == 0 {
		t.Fatalf("got %+v, %v", s, err)
	}
	_ = caller.Close()

	// With one processor, every search has begun by the time that the last has said so.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const searches = 100
	var begun, ended sync.WaitGroup
	begun.Add(searches)
	procListing.Lock()
	before := procListing.begun.Load()
	for range searches {
		ended.Go(func() {
			begun.Done()
			if s, _ := searchProc(remote, local); s.inode != 0 {
				t.Error("a socket that was closed before the search was found open")
			}
		})
	}
	begun.Wait()
	procListing.Unlock()
	ended.Wait()
	if readings := procListing.begun.Load() - before; readings > searches/10 {
		t.Errorf("%d searches made %d readings", searches, readings)
	}
}

func TestACallerIsKnownOnlyWhileItsSocketIsOpen(t *testing.T) {
	listener := listen(t, "127.0.0.1:0")
	caller := connect(t, listener, "127.0.0.1", os.Geteuid())
	conn, local, remote := accept(t, listener)
	_ = syscall.Shutdown(int(caller.Fd()), syscall.SHUT_WR)
	_, _ = io.Copy(io.Discard, conn)
	// A listener on all addresses shows its own in the IPv4-mapped form.
	if err := CheckUser(netip.AddrPortFrom(netip.AddrFrom16(local.Addr().As16()), local.Port()), remote); err != nil {
		t.Errorf("a caller that has only finished sending: %v", err)
	}
	_ = caller.Close()
	if err := CheckUser(local, remote); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("a caller that has left: got %v", err)
	}
	if CheckUser(local, netip.AddrPort{}) == nil {
		t.Error("a caller with no address passed")
	}
}

func TestOnlyTheOwnUserAndRootPass(t *testing.T) {
	const nobody = 65534
	for _, c := range []struct {
		caller, own, unmapped int
		passes                bool
	}{
		{1000, 1000, -1, true},
		{0, 1000, -1, true},
		{1001, 1000, -1, false},
		{1000, 0, -1, false},
		{nobody, nobody, -1, true},
		{nobody, nobody, nobody, false},
	} {
		if err := (socket{uid: c.caller, inode: 1}).check(c.own, c.unmapped); (err == nil) != c.passes {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestTheListenerDropsAnotherUser(t *testing.T) {
	listener := OwnUser(listen(t, "127.0.0.1:0"), func(error) {})
	other := connect(t, listener, "127.0.0.1", os.Geteuid()+1)
	connect(t, listener, "127.0.0.1", os.Geteuid())
	if _, local, remote := accept(t, listener); CheckUser(local, remote) != nil {
		t.Fatal("it accepted another user")
	}
	if _, err := other.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the other user's connection: got %v", err)
	}
}
