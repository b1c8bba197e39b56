package ledger

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRemovingOurHostsEntriesGivesTheFileBack(t *testing.T) {
	entries := rapid.MapOf(rapid.StringMatching(`[a-z][a-z.-]{0,8}`), rapid.SampledFrom([]string{"127.0.0.1", "fd77::11"}))
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		original := rapid.StringMatching(`(127\.0\.0\.1|localhost|slipway|[ \t#\r\n])*`).Filter(func(s string) bool {
			return !strings.Contains(s, hostsMark+"\n")
		}).Draw(t, "file")
		text := original
		for _, wanted := range append(rapid.SliceOfN(entries, 1, 3).Draw(t, "entries"), nil) {
			var err error
			if text, err = withHosts(text, wanted); err != nil || strings.Count(text, hostsMark+"\n") != len(wanted) {
				t.Fatalf("got %q, %v for %v", text, err, wanted)
			}
		}
		if text != original {
			t.Fatalf("got %q, want %q", text, original)
		}
	})
}
