package transfer_test

import (
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"slipway/pkg/node"
	nt "slipway/pkg/node/nodetest"
	"slipway/pkg/node/relay"
	"slipway/pkg/transfer"
	"slipway/pkg/tree"
)

// fleet is hosts that share a sender.
type fleet struct {
	rigs   []*rig
	sender *transfer.Sender
	sends  sync.WaitGroup
	errs   []error
}

func newFleet(t *testing.T, size int) *fleet {
	f := &fleet{sender: transfer.New(t.TempDir()), errs: make([]error, size)}
	for range size {
		f.rigs = append(f.rigs, newRig(t, node.WithReconnectWindow(200*time.Millisecond)))
	}
	return f
}

func (f *fleet) start(i int, files tree.Tree, priority int, progress transfer.Progress) {
	r := f.rigs[i]
	f.sends.Go(func() {
		f.errs[i] = f.sender.Send(r.t.Context(), r.client, r.dir, files, transfer.Options{RelayIP: "127.0.0.1", Priority: priority}, progress)
	})
}

// finish waits, checks the hosts from the one numbered first on, and returns what the operator sent.
func (f *fleet) finish(t *testing.T, first int, files tree.Tree) (sent int64) {
	t.Helper()
	f.sends.Wait()
	for i, r := range f.rigs {
		if sent += r.client.Sent(); i >= first {
			nt.Must(t, f.errs[i])
			r.holds(files)
		}
	}
	return sent
}

// begun is a Progress that closes the channel once the host has its place in the chain.
func begun() (<-chan struct{}, transfer.Progress) {
	started := make(chan struct{})
	signal := sync.OnceFunc(func() { close(started) })
	return started, func(int64, int64) { signal() }
}

func TestOperatorSendsOneCopy(t *testing.T) {
	f, files := newFleet(t, 8), scan(t, sample(t, 8<<20))
	one := newRig(t).send(files)
	for i := range f.rigs {
		f.start(i, files, 0, nil)
	}
	atMost(t, "bytes", f.finish(t, 0, files), one+100<<10)
}

func TestTwoFoldersOnOneHostShareTheirBlobs(t *testing.T) {
	f, files := newFleet(t, 2), scan(t, sample(t, 8<<20))
	one := newRig(t).send(files)
	f.rigs[1].client, f.rigs[1].dir = f.rigs[0].client, f.rigs[0].Path("second")
	f.start(0, files, 0, nil)
	f.start(1, files, 0, nil)
	atMost(t, "bytes, counted twice", f.finish(t, 0, files), 2*one+100<<10)
}

func TestPriorityGoesFirst(t *testing.T) {
	f, files := newFleet(t, 2), scan(t, sample(t, 8<<20))
	started, progress := begun()
	f.start(0, files, 1, progress)
	<-started
	var first sync.Once
	f.start(1, files, 0, func(int64, int64) {
		first.Do(func() { nt.Equal(t, "the first host, as the second begins", f.rigs[0].placed(), files.Digest()) })
	})
	f.finish(t, 0, files)
}

func TestRelayingHostDies(t *testing.T) {
	f, files := newFleet(t, 4), scan(t, sample(t, 16<<20))
	doomed := f.rigs[0]
	started, progress := begun()
	followed, following := begun()
	doomed.CutAfter.Store(3 << 20)
	doomed.OnCut = func() { <-followed; doomed.Down.Store(true) }
	f.start(0, files, 0, progress)
	<-started
	for i := 1; i < len(f.rigs); i++ {
		f.start(i, files, 0, following)
	}
	f.finish(t, 1, files)
	nt.Equal(t, "the dead host is unreachable", errors.As(f.errs[0], new(*node.UnreachableError)), true)
}

func TestHostsThatCannotReachEachOther(t *testing.T) {
	f, files := newFleet(t, 4), scan(t, sample(t, 2<<20))
	for i, r := range f.rigs {
		r.isolate("ip link set lo up", "--net")
		f.start(i, files, 0, nil)
	}
	f.finish(t, 0, files)
}

func TestRelayRefusesAnotherRun(t *testing.T) {
	r, files := newRig(t), scan(t, sample(t, 10))
	r.send(files)
	ours, err := relay.NewIdentity()
	nt.Must(t, err)
	theirs, err := relay.NewIdentity()
	nt.Must(t, err)
	address, err := r.client.ServeRelay(t.Context(), node.RelayListener{RelayIdentity: ours, IP: "127.0.0.1"})
	nt.Must(t, err)
	pull := func(identity node.RelayIdentity) error {
		gaps := []node.Gap{{Digest: tree.Sum([]byte("small")), Size: 5}}
		return relay.Pull(t.Context(), node.Pull{RelayIdentity: identity, Address: address, Gaps: gaps}, func(chunks io.Reader) error {
			_, err := io.CopyN(io.Discard, chunks, 5)
			return err
		})
	}
	nt.Must(t, pull(ours))
	nt.Fails(t, pull(theirs), "certificate")
}
