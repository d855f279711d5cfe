package guard

import (
	"net/http"
	"strings"
	"testing"
)

func TestACredentialIsKnownByTheWordsOfItsName(t *testing.T) {
	for want, names := range map[bool]string{
		true: "Authorization Cookie X-Api-Key Apikey X-Access-Token-V2 X-User-Auth X-Client-Auth X-Access-Code X-Api-Pass X-Sid " +
			"Mcp-Session-Id JSESSIONID PHPSESSID connect.sid access_token X-Tenant-Key",
		false: "Host X-Account-Id Stripe-Account X-Account-Sid X-Keycloak-User X-Author-Id X-Auth-Request-User X-Auth-User-Id " +
			"X-Session-User session_user X-Token-Subject X-Jwt-Claim-Sub X-Client-Id Idempotency-Key",
	} {
		for name := range strings.FieldsSeq(names) {
			if IsCredential(name, "7") != want {
				t.Errorf("%s: it must be %t", name, want)
			}
		}
	}
}

func TestOneSecretInSeveralHeadersAlwaysLeavesTheSameAccount(t *testing.T) {
	const token = "0123456789abcdef"
	header := http.Header{
		"Authorization": {"Bearer " + token}, "Proxy-Authorization": {"Bearer " + token},
		"Cookie": {"session=" + token}, "X-Forwarded-Access-Token": {token}, "Account": {"7"},
	}
	for scope, want := range map[string]string{
		"Authorization: Bearer " + token + "\n":             "",
		"Account: 7\nAuthorization: Bearer " + token + "\n": "Account: 7\n",
		"Proxy-Authorization: Bearer " + token + "\n":       "",
		"shop/Bearer " + token:                              "shop/",
	} {
		for range 100 { // A map's order changes from one walk to the next.
			if got := WithoutCredentials(scope, header); got != want {
				t.Fatalf("%q leaves %q, want %q", scope, got, want)
			}
		}
	}
}
