// Package secret recognises secrets that a user has put in the wrong place, so that
// they can be refused before they are stored, and kept out of messages.
package secret

import "regexp"

// kinds are the secrets that can be recognised with certainty. A match gets a value refused, so
// these patterns must not match ordinary text.
var kinds = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"an access token", regexp.MustCompile(`owa_[A-Z2-7]{26}`)},
	{"a private key", regexp.MustCompile(`PRIVATE KEY-----`)},
	{"a URL with a password", regexp.MustCompile(`://[^\s/:@]*:[^\s/@]+@`)},
}

// Kind returns the kind of secret that text contains, such as "an access token", or "" if it finds
// none.
func Kind(text string) string {
	for _, kind := range kinds {
		if kind.pattern.MatchString(text) {
			return kind.name
		}
	}
	return ""
}

// suspects are the patterns that [Hide] removes. They match more than kinds do, because a message
// may have quoted a secret or cut it short. A pattern's first group is kept before "[hidden]", and
// its second group after it.
var suspects = []*regexp.Regexp{
	regexp.MustCompile(`(owa_)[A-Z2-7]{4,}`),
	regexp.MustCompile(`()-*BEGIN [A-Z ]*PRIVATE KEY[^"]*`),
	regexp.MustCompile(`()\b(?:LS0tLS1CRUdJTi|MI[GH].Ag|MII|MHcCAQ|MC4CAQ)[A-Za-z0-9+/]{30}(?:[A-Za-z0-9+/=\n]|\\n)*`), // A key in base64.
	regexp.MustCompile(`(://)[^\s/:"]*:[^\s/"]*(@)`),
	regexp.MustCompile(`(?i)([?&][\w-]*(?:token|secret|password|api_?key)=)[^\s"&]+`),
	regexp.MustCompile(`(-access-token=)[^\s"]+`), // The flag parser repeats a flag that it cannot read.
}

// Hide returns message with anything that looks like a secret replaced by "[hidden]".
func Hide(message string) string {
	for _, suspect := range suspects {
		message = suspect.ReplaceAllString(message, "${1}[hidden]${2}")
	}
	return message
}
