package renew

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestDueInTheLastThird(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2030, 1, n, 0, 0, 0, 0, time.UTC) }
	for now, want := range map[int]bool{1: false, 240: false, 250: true, 400: true} {
		if got := Due(&x509.Certificate{NotBefore: day(1), NotAfter: day(366)}, day(now)); got != want {
			t.Errorf("on day %d, due is %t", now, got)
		}
	}
}

func TestOnlyAnUnchangedCopyIsRewritten(t *testing.T) {
	dir := t.TempDir()
	same, edited, target, link := filepath.Join(dir, "same"), filepath.Join(dir, "edited"), filepath.Join(dir, "target"), filepath.Join(dir, "link")
	old := []byte("old text")
	err := errors.Join(os.WriteFile(same, old, 0o600), os.WriteFile(edited, []byte("old text, edited"), 0o600), os.WriteFile(target, old, 0o600), os.Symlink(target, link))
	for path, want := range map[string]string{same: "new", edited: "old text, edited", link: "old text"} {
		err = errors.Join(err, rewrite(path, old, []byte("new")))
		if got, _ := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%s holds %q (%v)", path, got, err)
		}
	}
}
