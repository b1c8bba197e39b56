package mask

import (
	"strings"
	"testing"
)

func TestTextMasksSecretsAndKeepsTheRest(t *testing.T) {
	for _, text := range []string{
		"kept: 1\npassword: hunter2\n",
		"kept\nAuthorization = \"Basic hunter2\"\n",
		"kept --token=hunter2",
		"kept https://me:hunter2@proxy:3128/",
		"kept\n-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----\n",
		"kind: ConfigMap\ndata:\n  a: kept\n---\nkind: Secret\nstringData:\n  a: hunter2\n\n  b: hunter2\ntype: Opaque\n",
	} {
		if got := Text(text); strings.Contains(got, "hunter2") || !strings.Contains(got, "kept") {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestKnownMasksTheLongestAndItsBase64(t *testing.T) {
	var known Known
	known.Hide([]string{"pass", "", "password1"})
	if got, want := known.Mask("a password1 b cGFzc3dvcmQx"), "a "+Stars+" b "+Stars; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
