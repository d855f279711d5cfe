package oncehttp

import (
	"bytes"
	"errors"
	"io"
	"net/http"
)

// makeResendable gives r a GetBody, and reports whether it could.
func makeResendable(r *http.Request) (bool, error) {
	body := r.Body
	if body == nil || body == http.NoBody || r.GetBody != nil {
		return true, nil
	}
	start, err := io.ReadAll(io.LimitReader(body, DefaultMaxRequestBytes+1))
	if err != nil {
		return false, errors.Join(err, body.Close())
	}
	if len(start) > DefaultMaxRequestBytes {
		r.Body = joinedBody{io.MultiReader(bytes.NewReader(start), body), body.Close}
		return false, nil
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(start)), nil }
	r.Body, _ = r.GetBody()
	return true, body.Close()
}

// rewound returns r for another send. It is a copy, since the last send may
// still be reading r.
func rewound(r *http.Request) (_ *http.Request, err error) {
	r = r.WithContext(r.Context())
	if r.GetBody != nil {
		r.Body, err = r.GetBody()
	}
	return r, err
}

func closeBody(r *http.Request) error {
	if r.Body == nil {
		return nil
	}
	return r.Body.Close()
}

// joinedBody is a body of which the start has been read ahead.
type joinedBody struct {
	io.Reader
	close func() error
}

func (b joinedBody) Close() error { return b.close() }
