package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/backup"
	"github.com/onceward/onceward/internal/proto/clock"
)

// Backup writes to out the first state whose index is at least the given one. It fills in the index
// and time of head. If the machine is restored or closed meanwhile, it closes out with an error, so
// that a slow reader cannot hold that up.
func (m *Machine) Backup(ctx context.Context, index uint64, head backup.Head, out *io.PipeWriter) error {
	return m.scan(ctx, index, func(ctx context.Context, state *reader, at meta) error {
		defer context.AfterFunc(ctx, func() { out.CloseWithError(scanEnded(ctx)) })()
		head.Index, head.Now = at.Index, at.Clock.UTC()
		w, err := backup.NewWriter(out, head)
		if err != nil {
			return err
		}
		records, err := m.eachPair(ctx, state, w.Add)
		if err != nil {
			return err
		}
		return w.Finish(backup.End{Records: records})
	})
}

// Load creates a durable state in cfg.Dir from a part of a backup, and then checks it.
func Load(ctx context.Context, cfg Config, from *backup.Reader, part Part) (summary api.Summary, _ error) {
	cfg.Create, cfg.Sync = true, false
	var end backup.End
	picked := &sieve{Part: part, source: from.Head.Cluster}
	err := cfg.Fatal.Run(func() error {
		g, err := openGenerations(cfg)
		if err != nil {
			return err
		}
		db, err := openPebble(g.current(), cfg, func() clock.Time { return clock.Of(from.Head.Now) })
		if err != nil {
			return errors.Join(err, g.close())
		}
		end, err = fill(ctx, db.DB, from, picked)
		return errors.Join(err, db.Close(), g.close())
	})
	if err != nil {
		return summary, err
	}
	summary, err = Check(ctx, cfg)
	if err == nil && (summary.Records+picked.skipped != end.Records || summary.Index != from.Head.Index) {
		err = errors.New("the backup does not hold what it says that it does")
	}
	summary.Cluster = from.Head.Cluster
	return summary, err
}

// fill copies into db the keys and values of a backup that pass the sieve.
func fill(ctx context.Context, db *pebble.DB, from *backup.Reader, picked *sieve) (backup.End, error) {
	batch := db.NewBatch()
	defer batch.Close()
	commit := func() error {
		defer batch.Reset()
		return cmp.Or(batch.Commit(pebble.NoSync), ctx.Err())
	}
	store := func(key, value []byte) error {
		if err := batch.Set(key, value, nil); err != nil || batch.Len() < maxBufferBytes {
			return err
		}
		return commit()
	}
	var last []byte
	end, err := from.Each(func(key, value []byte) error {
		if bytes.Compare(key, last) <= 0 || space(key[0]) < metaSpace {
			return errors.New("the backup has a key out of place")
		}
		last = append(last[:0], key...)
		if kept, err := picked.keeps(key, value); err != nil || !kept {
			return cmp.Or(err, ctx.Err())
		}
		return store(key, value)
	})
	if err == nil {
		err = picked.finish(store)
	}
	if err != nil {
		return end, err
	}
	return end, cmp.Or(commit(), db.Flush())
}
