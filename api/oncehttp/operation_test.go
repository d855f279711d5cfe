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

	s.wantFirst(s.send(h, "POST http://192.0.2.1:80/charge", "", "Idempotency-Key: direct"), "ch_2")
	for _, server := range []string{"192.0.2.2:81", "[::1]:80", "[::1]", "localhost"} {
		s.wantReplay(s.send(h, "POST http://"+server+"/charge", "", "Idempotency-Key: direct"), "ch_2")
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
		s := newShop(t)
		service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.TransferEncoding != nil || len(r.Header["Idempotency-Key"]) != 1 {
				t.Errorf("%s: the service got %v, %v", method, r.TransferEncoding, r.Header)
			}
			if r.Header.Get("Idempotency-Key") == "k" {
				s.effects.Add(1)
				panic(http.ErrAbortHandler)
			}
		}))
		target, _ := url.Parse(service.URL)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
		h := s.guard(oncehttp.Options{Methods: []string{method}}, proxy.ServeHTTP)
		s.send(h, method+" /charge", "", "Idempotency-Key: earlier") // This leaves a connection to reuse.
		s.send(h, method+" /charge", "", keyed, "X-Idempotency-Key: k")
		service.Close()
		s.wantEffects(1)
	}
}
