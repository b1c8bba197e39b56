package backup

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slipway/pkg/state"
	"slipway/pkg/tree"
)

const data = "what etcd holds"

func written(t *testing.T, passphrase string) ([]byte, *state.State) {
	t.Helper()
	s, err := state.New()
	if err != nil {
		t.Fatal(err)
	}
	s.Spec.SSH.Passwd = "login"
	snapshot := filepath.Join(t.TempDir(), "snapshot")
	if err := os.WriteFile(snapshot, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := Write(&file, Backup{s, state.Snapshot{Digest: tree.Sum([]byte(data))}}, snapshot, passphrase); err != nil {
		t.Fatal(err)
	}
	return file.Bytes(), s
}

func saying(passphrase string) func() (string, error) {
	return func() (string, error) { return passphrase, nil }
}

func TestABackupComesBackWithoutLogins(t *testing.T) {
	for _, passphrase := range []string{"", "correct horse"} {
		file, s := written(t, passphrase)
		var snapshot strings.Builder
		b, err := Read(bytes.NewReader(file), &snapshot, saying(passphrase))
		if err != nil {
			t.Fatal(err)
		}
		if snapshot.String() != data || b.State.Secrets != s.Secrets || b.State.Spec.SSH.Passwd != "" {
			t.Errorf("it holds %q and %+v", snapshot.String(), b.State.Spec)
		}
		if _, err := Read(bytes.NewReader(file), io.Discard, saying("wrong")); (err != nil) != (passphrase != "") {
			t.Errorf("with the passphrase %q, a wrong one gives %v", passphrase, err)
		}
	}
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	file, s := written(t, "")
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(file)-1).Draw(t, "at")
		if _, err := Read(bytes.NewReader(file[:at]), io.Discard, nil); err == nil {
			t.Fatal("a cut backup was accepted")
		}
		damaged := bytes.Clone(file)
		damaged[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		var snapshot strings.Builder
		if b, err := Read(bytes.NewReader(damaged), &snapshot, nil); err == nil && (b.State.Secrets != s.Secrets || b.State.UID != s.UID || snapshot.String() != data) {
			t.Fatal("a damaged backup was read as another")
		}
	})
}
