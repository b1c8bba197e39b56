// Package mask keeps secrets out of what is shown, logged and packed.
package mask

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Stars stand for a secret.
const Stars = "********"

// shortest is the length below which masking a text would garble everything else, and give it away by that.
const shortest = 4

var (
	privateKey = regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----).*?(-----END |\z)`)
	assignment = regexp.MustCompile(`(?im)((?:passw(?:or)?d|secret|token|authorization|credentials?|key-data|apikey|accesskey|\bauth)["']?[ \t]*[:=][ \t]*)\S.*$`)
	urlLogin   = regexp.MustCompile(`(://[^/\s:@]+:)[^/\s@]+@`)
	secretKind = regexp.MustCompile(`(?m)^kind:\s*["']?Secret["']?\s*$`)
	secretData = regexp.MustCompile(`(?m)^(?:data|stringData):.*\n(?:[ \t]+.*\n?|\n)*`)
	separator  = regexp.MustCompile(`(?m)^---`)
)

// Text masks what looks like a secret: private keys, the values of keys with telling names, logins in
// URLs, and the data of Secret objects.
func Text(text string) string {
	documents := separator.Split(text, -1)
	for i, document := range documents {
		if secretKind.MatchString(document) {
			documents[i] = secretData.ReplaceAllString(document, "data: "+Stars+"\n")
		}
	}
	text = privateKey.ReplaceAllString(strings.Join(documents, "---"), "$1\n"+Stars+"\n$2")
	return urlLogin.ReplaceAllString(assignment.ReplaceAllString(text, "${1}"+Stars), "${1}"+Stars+"@")
}

// Known masks the texts that it has been told of. It is safe for concurrent use.
type Known struct {
	mu       sync.RWMutex
	secrets  []string
	replacer *strings.Replacer
}

// Hide adds secrets, also in their base64 form.
func (k *Known) Hide(secrets []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, secret := range secrets {
		if len(secret) >= shortest {
			k.secrets = append(k.secrets, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	// Longer ones first, so that none is left half shown.
	slices.SortFunc(k.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	k.secrets = slices.Compact(k.secrets)
	var pairs []string
	for _, secret := range k.secrets {
		pairs = append(pairs, secret, Stars)
	}
	k.replacer = strings.NewReplacer(pairs...)
}

// Mask replaces the known secrets in text.
func (k *Known) Mask(text string) string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	if k.replacer == nil {
		return text
	}
	return k.replacer.Replace(text)
}
