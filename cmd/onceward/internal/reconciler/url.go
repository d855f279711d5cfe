package reconciler

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/onceward/onceward/internal/base/tracing"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// ParseURL reads the URL of a reconciler. It may hold a password, so the error does not repeat it.
func ParseURL(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Hostname(), "0123456789") == "" {
		return nil, errors.New("must be an http or https URL, such as http://127.0.0.1:8080/reconcile")
	}
	return u, nil
}

// AtURL returns the reconciler that is served at u. A user and a password in u are sent as basic
// authentication.
func AtURL(u *url.URL) Reconciler {
	// A reconciler is asked seldom, so a kept connection would more often be broken than useful. To use
	// the transport directly also means that no redirect is followed, and no proxy used.
	transport := &http.Transport{DisableKeepAlives: true}
	return func(ctx context.Context, question []byte) (answer []byte, err error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.String(), bytes.NewReader(question))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", httpapi.JSONType)
		tracing.Outgoing(ctx).SetHeader(request.Header)
		if password, _ := u.User.Password(); u.User != nil {
			request.SetBasicAuth(u.User.Username(), password)
		}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return nil, fmt.Errorf("the reconciler did not answer: %w", err)
		}
		defer response.Body.Close()
		if response.StatusCode/100 != 2 {
			return nil, fmt.Errorf("the reconciler answered with the status %d", response.StatusCode)
		}
		return readAnswer(response.Body)
	}
}
