package system

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	postgresUser = "peers"

	// postgresPool is enough connections for commits to share a sync. Each connection is a server
	// process, so with one for every caller the cores would be spent on switching between them.
	postgresPool = 32

	// The table has no index on expires_at. A real sweep would need one, so this favours
	// PostgreSQL.
	postgresSchema = `CREATE TABLE claims (key text PRIMARY KEY, token bigint NOT NULL, result bytea, expires_at timestamptz NOT NULL)`

	postgresInsert = `INSERT INTO claims VALUES ($1, $2, $3, now() + $4::interval) ON CONFLICT DO NOTHING`
	postgresUpdate = `UPDATE claims SET result = $3, expires_at = now() + $4::interval WHERE key = $1 AND token = $2 AND result IS NULL`
	postgresSelect = `SELECT result FROM claims WHERE key = $1 AND expires_at > now()`
)

// postgresDurability holds the settings that make writes durable. They are passed to the server,
// and read back once it runs.
var postgresDurability = map[string]string{"fsync": "on", "synchronous_commit": "on", "full_page_writes": "on"}

func (p postgresServer) start(ctx context.Context, in *Instance) error {
	addrs, err := in.reserve(1)
	if err != nil {
		return err
	}
	password := cryptorand.Text()
	if err := p.launch(in, addrs[0], password); err != nil {
		return err
	}
	// In the mode cache_statement, each connection prepares a statement once.
	pool, err := pgxpool.New(ctx, fmt.Sprintf(
		"postgres://%s:%s@%s/postgres?sslmode=disable&default_query_exec_mode=cache_statement&pool_max_conns=%d",
		postgresUser, password, addrs[0], postgresPool))
	if err != nil {
		return err
	}
	in.onClose(func() error { pool.Close(); return nil })
	if err := in.await(ctx, pool.Ping); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, postgresSchema); err != nil {
		return fmt.Errorf("create the table: %w", err)
	}
	in.Store = postgresStore{pool}
	version, err := postgresSetting(ctx, pool, "server_version")
	if err != nil {
		return fmt.Errorf("ask for server_version: %w", err)
	}
	in.Version, _, _ = strings.Cut(version, " ") // without the packager's note
	return checkPostgres(ctx, pool)
}

func checkPostgres(ctx context.Context, pool *pgxpool.Pool) error {
	return checkSettings(postgresDurability, func(name string) (string, error) { return postgresSetting(ctx, pool, name) })
}

func postgresSetting(ctx context.Context, pool *pgxpool.Pool, name string) (value string, err error) {
	err = pool.QueryRow(ctx, `SELECT current_setting($1)`, name).Scan(&value)
	return value, err
}

// postgresStore keeps a row for each key, with a random token.
type postgresStore struct{ pool *pgxpool.Pool }

func (s postgresStore) Claim(ctx context.Context, key string) (Token, error) {
	token := Token(rand.Uint64())
	return token, s.write(ctx, postgresInsert, key, token, nil)
}

func (s postgresStore) Commit(ctx context.Context, key string, token Token, result []byte) error {
	return s.write(ctx, postgresUpdate, key, token, result)
}

func (s postgresStore) Mark(ctx context.Context, key string, result []byte) error {
	return s.write(ctx, postgresInsert, key, Token(rand.Uint64()), result)
}

func (s postgresStore) Lookup(ctx context.Context, key string) (result []byte, err error) {
	err = s.pool.QueryRow(ctx, postgresSelect, key).Scan(&result)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, errAbsent
	}
	return result, err
}

func (s postgresStore) write(ctx context.Context, statement, key string, token Token, result []byte) error {
	tag, err := s.pool.Exec(ctx, statement, key, int64(token), result, ttl)
	if err == nil && tag.RowsAffected() == 0 {
		return errRefused
	}
	return err
}
