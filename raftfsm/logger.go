package raftfsm

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatInterval is how often each of Raft's errors may be logged as a warning. Raft logs an error
// several times a second for a member that is down (hashicorp/raft v1.7.3, replication.go:414).
const repeatInterval = time.Minute

// raftLogger passes Raft's errors to log as warnings, and the rest as debug.
func raftLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftSink{log: log, logged: map[string]time.Time{}})
	return logger
}

type raftSink struct {
	log    *slog.Logger
	mu     sync.Mutex
	logged map[string]time.Time // by message, of which Raft has a fixed set
}

func (s *raftSink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from >= hclog.Error && s.due(message) {
		level = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), level) {
		return
	}
	text := make([]any, len(args)) // some are live objects, which a handler could not read safely
	for i, arg := range args {
		text[i] = fmt.Sprint(arg)
	}
	s.log.Log(context.Background(), level, "raft: "+message, text...)
}

// due reports whether it is time to warn of the message again, and if so notes that it has.
func (s *raftSink) due(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.logged[message]) < repeatInterval {
		return false
	}
	s.logged[message] = time.Now()
	return true
}
