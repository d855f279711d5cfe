package shareddir

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/api/server"
	"github.com/onceward/onceward/cmd/onceward/internal/serving"
)

const (
	// The socket is in a folder that only its user can enter. Setting the socket's own mode would
	// be too late, because that can be done only once it is listening.
	folderName = "owner"
	socketName = "socket"

	maxAddressBytes = 103 // the limit on macOS, which is lower than on Linux
	drainTimeout    = time.Second
)

// Listen serves store, which this process has open in dir, to the other processes that use dir. If
// it cannot, for example because the filesystem has no sockets, it logs a warning, and only this
// process can use the store.
//
// The returned function finishes the calls in flight and removes the socket. Call it before closing
// the store, because after that the socket may belong to the next owner.
func Listen(dir string, store *api.Store, log *slog.Logger) (unshare func()) {
	log = cmp.Or(log, slog.New(slog.DiscardHandler))
	folder := filepath.Join(dir, folderName)
	listener, err := listen(folder)
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err == nil {
			handler := server.New(store, server.Options{})
			srv := &http.Server{Handler: handler}
			srv.RegisterOnShutdown(handler.Drain)
			err = serving.Until(ctx, srv, listener, drainTimeout, log)
		}
		if err != nil {
			log.Warn("other commands cannot use the data directory while this one runs", "error", err)
		}
	})
	return func() {
		stop()
		running.Wait()
		_ = remove(folder) // If this fails, the next owner removes it.
	}
}

func listen(folder string) (net.Listener, error) {
	// An owner that died has left its socket behind.
	if err := remove(folder); err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	if err := os.Mkdir(folder, 0o700); err != nil {
		return nil, err
	}
	return atAddress(folder, func(address string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		return listener, nil
	})
}

func remove(folder string) error {
	_ = os.Remove(filepath.Join(folder, socketName))
	return os.Remove(folder)
}

func dial(ctx context.Context, dir string) (net.Conn, error) {
	return atAddress(filepath.Join(dir, folderName), func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

// atAddress calls use with the address of the socket in folder. If the path is too long for a
// socket's address, the address goes through a temporary symlink that is removed afterwards.
func atAddress[T any](folder string, use func(address string) (T, error)) (none T, _ error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return none, err
	}
	if address := filepath.Join(folder, socketName); len(address) <= maxAddressBytes {
		return use(address)
	}
	temp, err := os.MkdirTemp("/tmp", "onceward-") // $TMPDIR may be too long as well.
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(temp)
	link := filepath.Join(temp, folderName)
	if err := os.Symlink(folder, link); err != nil {
		return none, err
	}
	return use(filepath.Join(link, socketName))
}
