package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"slipway/pkg/clusterfile"
	"slipway/pkg/ssh"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func example(t *testing.T) *State {
	t.Helper()
	s, err := New()
	must(t, err)
	s.Spec = clusterfile.Cluster{Name: "default", SSH: ssh.Login{Passwd: "shared"}, Hosts: []clusterfile.Host{{Address: "a", SSH: ssh.Login{Passwd: "private"}}}}
	s.Hosts = []*Host{{MachineID: "m", Address: "a", Login: ssh.Login{Port: 2222, Passwd: "private"}}}
	s.Checkpoint = &Checkpoint{Spec: s.Spec}
	return s
}

func TestMastersGetNoLoginsAndTheOperatorKeepsThem(t *testing.T) {
	own := example(t)
	data, err := own.WithoutLogins().Encode()
	must(t, err)
	if strings.Contains(string(data), "shared") || strings.Contains(string(data), "private") {
		t.Fatalf("a password is in %s", data)
	}
	copied, err := Decode(data)
	must(t, err)
	copied.TakeLogins(own)
	if copied.Hosts[0].Login != own.Hosts[0].Login || copied.Spec.Login(copied.Spec.Hosts[0]) != own.Spec.Login(own.Spec.Hosts[0]) || copied.Spec.SSH != own.Spec.SSH {
		t.Errorf("the logins are %+v and %+v", copied.Hosts[0].Login, copied.Spec)
	}
}

// The file is the state of a real cluster, with its keys cut short. Every later Slipway must read all of it.
func TestFormat1IsReadWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/format-1.json")
	must(t, err)
	s, err := Decode(stored)
	must(t, err)
	again, err := s.Encode()
	must(t, err)
	if string(again) != strings.TrimSpace(string(stored)) {
		t.Errorf("it was read as\n%s", again)
	}
}

func TestDecodeRefuses(t *testing.T) {
	for text, want := range map[string]string{``: "damaged", `{}`: "damaged", `{"version":1,"uid":"u","hosts":3}`: "damaged", `{"version":99,"hosts":3}`: "newer"} {
		if _, err := Decode([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}

func TestKeeperSavesEveryChangeAndNothingElse(t *testing.T) {
	s := example(t)
	saved, err := s.Encode()
	must(t, err)
	local := Local(t.TempDir() + "/default")
	keeper := NewKeeper(t.Context(), s, saved)
	keeper.Attach("here", Copy{Private: true, Write: local.Write})
	keeper.Update(func(*State) {})
	must(t, keeper.Sync(t.Context()))
	if found, err := local.Load(); found != nil || err != nil {
		t.Fatalf("with no change it saved %v (%v)", found, err)
	}

	keeper.Attach("silent", Copy{Write: func(ctx context.Context, _ []byte) error { <-ctx.Done(); return ctx.Err() }})
	var steps sync.WaitGroup
	for i := range 50 {
		steps.Go(func() { keeper.Update(func(s *State) { s.Added.Hosts = append(s.Added.Hosts, fmt.Sprint(i)) }) })
	}
	steps.Wait()
	must(t, keeper.Sync(t.Context(), "here"))
	found, err := local.Load()
	must(t, err)
	info, err := os.Stat(local.Path())
	must(t, err)
	if len(found.Added.Hosts) != 50 || found.Serial == 0 || info.Mode().Perm() != 0o600 {
		t.Errorf("it saved %d changes as serial %d with the mode %s", len(found.Added.Hosts), found.Serial, info.Mode())
	}
}

func TestKeeperTriesAFailedCopyAgain(t *testing.T) {
	keeper, full := NewKeeper(t.Context(), example(t), nil), errors.New("no space left")
	failure := full
	keeper.Attach("master", Copy{Write: func(context.Context, []byte) error { defer func() { failure = nil }(); return failure }})
	if err := keeper.Sync(t.Context()); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
	must(t, keeper.Sync(t.Context()))
}

func TestLockNamesItsHolder(t *testing.T) {
	local := Local(t.TempDir() + "/default")
	unlock, err := local.Lock("first")
	must(t, err)
	if _, err := local.Lock("second"); err == nil || !strings.Contains(err.Error(), "first") {
		t.Fatalf("got %v", err)
	}
	must(t, unlock())
	_, err = local.Lock("second")
	must(t, err)
}
