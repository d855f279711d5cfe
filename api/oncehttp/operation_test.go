package oncehttp_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/api/oncehttp"
)

func TestWhatSelectsATenantIsPartOfTheRequest(t *testing.T) {
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, s.charge)
	s.wantFirst(s.send(h, "POST http://acme.example/charge", "", keyed), "ch_1")
	s.wantReplay(s.send(h, "POST http://ACME.example.:8443/charge", "", keyed), "ch_1")
	s.wantReplay(s.send(h, "POST http://192.0.2.1/charge", "", keyed, "X-Forwarded-Host: acme.example"), "ch_1")
	s.wantRefusal(s.send(h, "POST http://globex.example/charge", "", keyed), 422, "mismatch")
	s.wantRefusal(s.send(h, "POST http://192.0.2.1/charge", "", keyed), 422, "mismatch")
	for _, selector := range []string{"Stripe-Account: acct_2", "Stripe-Context: ctx_2", "X-Forwarded-Host: globex.example", `Forwarded: for=a;Host="globex.example:80"`} {
		s.wantRefusal(s.send(h, "POST http://acme.example/charge", "", keyed, selector), 422, "mismatch")
	}

	s.wantFirst(s.send(h, "POST http://acme.example/charge", "", "Idempotency-Key: pair", "X-Forwarded-Host: globex.example"), "ch_2")
	s.wantRefusal(s.send(h, "POST http://globex.example/charge", "", "Idempotency-Key: pair", "X-Forwarded-Host: acme.example"), 422, "mismatch")

	stepped := s.guard(oncehttp.Options{Step: pathStep}, s.charge)
	s.wantFirst(s.send(stepped, "POST http://acme.example/pay", "", "Idempotency-Key: acmes"), "ch_3")
	if got := s.send(stepped, "POST http://globex.example/pay", ""); s.wantRefusal(got, 409, "step_held").Key != "" {
		t.Errorf("another tenant is told %v", got)
	}

	s.wantFirst(s.send(h, "POST http://192.0.2.1:80/charge", "", "Idempotency-Key: direct"), "ch_4")
	for _, server := range []string{"192.0.2.2:81", "[::1]:80", "[::1]", "localhost"} {
		s.wantReplay(s.send(h, "POST http://"+server+"/charge", "", "Idempotency-Key: direct"), "ch_4")
	}
}

func gzipped(text string, at int64) string {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	w.ModTime = time.Unix(at, 0)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return data.String()
}

func TestABodyCountsByWhatItHolds(t *testing.T) {
	parts := func(boundary, header, content string) string {
		return "--" + boundary + "\r\n" + header + "\r\n\r\n" + content + "\r\n--" + boundary + "--\r\n"
	}
	const field = "Content-Disposition: form-data; name=a"
	s := newShop(t)
	h := s.guard(oncehttp.Options{}, s.charge)
	for name, build := range map[string]func(try int64, boundary, amount string) (body, contentType, encoding string){
		"gzip": func(try int64, _, amount string) (string, string, string) {
			return gzipped(`{"cents":`+amount+`}`, try), "application/json", "gzip"
		},
		"related": func(_ int64, boundary, amount string) (string, string, string) {
			return parts(boundary, "Content-Type: text/plain", amount), "multipart/related; boundary=" + boundary, ""
		},
		"a part's header": func(_ int64, boundary, amount string) (string, string, string) {
			return parts(boundary, "Amount: "+amount, "x"), "multipart/mixed; boundary=" + boundary, ""
		},
		"nested and gzipped": func(try int64, boundary, amount string) (string, string, string) {
			inner := parts("in"+boundary, "A: b", amount)
			return gzipped(parts(boundary, field+"\r\nContent-Type: multipart/mixed; boundary=in"+boundary, inner), try), "multipart/form-data; boundary=" + boundary, "GZIP"
		},
	} {
		send := func(try int64, amount string) reply {
			body, contentType, encoding := build(try, fmt.Sprint("b", try), amount)
			return s.send(h, "POST /charge", body, "Idempotency-Key: "+name, "Content-Type: "+contentType, "Content-Encoding: "+encoding)
		}
		first := send(1, "42")
		s.wantReplay(send(2, "42"), first.body)
		s.wantRefusal(send(1, "43"), 422, "mismatch")
	}

	// A body that inflates without end is not read to its end, and counts byte for byte.
	bomb := gzipped(strings.Repeat("0", 17<<20), 1)
	s.wantFirst(s.send(h, "POST /charge", bomb, keyed, "Content-Encoding: gzip"), "ch_5")
	s.wantRefusal(s.send(h, "POST /charge", bomb+gzipped("1", 1), keyed, "Content-Encoding: gzip"), 422, "mismatch")
}

func TestAWrappedReverseProxySendsARequestWithNoBodyOnce(t *testing.T) {
	for _, method := range []string{"POST", "DELETE", "GET"} {
		s, warming := newShop(t), new(sync.WaitGroup)
		warming.Add(2)
		service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			switch key := r.Header["Idempotency-Key"]; {
			case r.TransferEncoding != nil || len(key) != 1 || !strings.HasPrefix(key[0], "down-"):
				t.Errorf("%s: the service got %v, %v", method, r.TransferEncoding, r.Header)
			case key[0] == "down-k":
				s.effects.Add(1)
				panic(http.ErrAbortHandler)
			case key[0] != "down-later":
				warming.Done()
				warming.Wait()
			}
		}))
		target, _ := url.Parse(service.URL)
		proxy := &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(target)
				r.Out.Header.Set("Idempotency-Key", "down-"+r.In.Header.Get("Idempotency-Key"))
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		}
		h := s.guard(oncehttp.Options{Methods: []string{method}}, proxy.ServeHTTP)
		var callers sync.WaitGroup
		for _, key := range []string{"a", "b"} { // These leave two connections to reuse.
			callers.Go(func() { s.send(h, method+" /charge", "", "Idempotency-Key: "+key) })
		}
		callers.Wait()
		s.send(h, method+" /charge", "", keyed)
		s.wantFirst(s.send(h, method+" /charge", "", "Idempotency-Key: later"), "")
		service.Close()
		s.wantEffects(1)
	}
}
