package server

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"os"
	"slices"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/archive"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/facts"
	"slipway/pkg/node/jobs"
	"slipway/pkg/node/process"
	"slipway/pkg/node/relay"
	"slipway/pkg/node/undo"
	"slipway/pkg/node/wire"
)

// maxRead is what ReadFiles returns at most, which keeps the helper small.
const maxRead = 8 << 20

func (s *server) handleReading(mux node.Mux) {
	node.Handle(mux, node.OpFacts, func(ctx context.Context, _ *wire.Conn, q node.Query) (node.Facts, error) {
		f, err := facts.Gather(ctx, q)
		var claimErr, journalErr, placedErr error
		f.Claim, claimErr = undo.ReadClaim(s.root)
		f.Journal, journalErr = jobs.Journal(s.root)
		f.Placed, placedErr = s.store.Placed()
		if holder, held := s.lockHolder(); held {
			f.Lock = &holder.Holder
		}
		return f, errors.Join(err, claimErr, journalErr, placedErr)
	})
	node.Handle(mux, node.OpRuntime, func(ctx context.Context, _ *wire.Conn, _ node.None) (node.Runtime, error) {
		return facts.Runtime(ctx)
	})
	query(mux, node.OpReadFiles, readFiles)
	task(mux, node.OpStream, func(_ context.Context, conn *wire.Conn, path string) error {
		return copyFile(conn.Writer(wire.Data), path, math.MaxInt64)
	})
	task(mux, node.OpCopyOut, func(_ context.Context, conn *wire.Conn, path string) error {
		return archive.Pack(conn.Writer(wire.Data), path)
	})
	task(mux, node.OpAwaitFile, func(ctx context.Context, _ *wire.Conn, path string) error {
		return process.Await(ctx, func() bool { return disk.Exists(path) })
	})
}

func copyFile(w io.Writer, path string, limit int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, io.LimitReader(file, limit))
	return err
}

func readFiles(paths []string) (map[string][]byte, error) {
	files, room := map[string][]byte{}, int64(maxRead)
	for _, path := range paths {
		var data bytes.Buffer
		if err := copyFile(&data, path, room+1); disk.IgnoreMissing(err) != nil {
			return nil, err
		} else if err == nil {
			files[path] = data.Bytes()
		}
		if room -= int64(data.Len()); room < 0 {
			return nil, fmt.Errorf("%s is too large: at most %d MiB can be read at once", path, maxRead>>20)
		}
	}
	return files, nil
}

func (s *server) handleCommands(mux node.Mux) {
	task(mux, node.OpRun, func(ctx context.Context, conn *wire.Conn, command node.Command) error {
		return process.Run(ctx, command, conn.Writer(wire.Stdout), conn.Writer(wire.Stderr))
	})
	node.Handle(mux, node.OpRunJob, func(ctx context.Context, conn *wire.Conn, request node.JobRequest) (node.JobEntry, error) {
		return s.jobs.Run(ctx, request, conn.Writer(wire.Stdout))
	})
	node.Handle(mux, node.OpAwaitJobs, func(ctx context.Context, _ *wire.Conn, _ node.None) ([]node.JobEntry, error) {
		return s.jobs.Await(ctx)
	})
	task(mux, node.OpForgetJobs, func(ctx context.Context, _ *wire.Conn, prefix string) error {
		return jobs.Forget(ctx, s.root, prefix)
	})
	action(mux, node.OpFlush, func(node.None) error {
		var paths []string
		for _, path := range []string{"/", "/etc", "/usr/bin", "/usr/local", "/opt", "/var/lib", "/var/lib/kubelet", "/var/lib/containerd", "/var/lib/etcd"} {
			paths = append(paths, s.root.Path(path))
		}
		claim, err := undo.ReadClaim(s.root)
		if claim != nil {
			paths = append(paths, claim.Paths...)
		}
		return errors.Join(err, s.store.Flush(paths))
	})
}

func (s *server) handleFiles(mux node.Mux) {
	query(mux, node.OpWriteFiles, s.ledger.Write)
	action(mux, node.OpRemoveFiles, s.ledger.Restore)
	action(mux, node.OpPreserve, s.ledger.Preserve)
	action(mux, node.OpSetAside, s.ledger.SetAside)
	action(mux, node.OpSetHosts, s.ledger.SetHosts)
	query(mux, node.OpInstallSelf, func(path string) (bool, error) { return s.ledger.Install("/proc/self/exe", path) })
	node.HandleStream(mux, node.OpCopyIn, func(_ context.Context, conn *wire.Conn, path string) (node.None, error) {
		return node.None{}, archive.Unpack(conn.Input(), path)
	})
}

func (s *server) handleBlobs(mux node.Mux) {
	query(mux, node.OpDrift, s.store.Drift)
	query(mux, node.OpManifest, s.store.Manifest)
	query(mux, node.OpMissing, s.store.Missing)
	query(mux, node.OpPlace, s.store.Place)
	action(mux, node.OpRemoveDir, s.store.RemoveDir)
	query(mux, node.OpPrune, func(node.None) (int64, error) { return s.store.Prune() })
	query(mux, node.OpServeRelay, s.serveRelay)
	node.HandleStream(mux, node.OpUpload, func(ctx context.Context, conn *wire.Conn, gaps []node.Gap) (node.None, error) {
		return node.None{}, s.store.Receive(ctx, gaps, conn.Input(), func(int64) {})
	})
	task(mux, node.OpPull, func(ctx context.Context, conn *wire.Conn, pull node.Pull) error {
		if s.relaysAt(pull.Address) { // as behind NAT; it would wait for itself
			return fmt.Errorf("%s is this host's own address", pull.Address)
		}
		var (
			unreported int64
			reported   time.Time
		)
		report := func() {
			_ = conn.Send(wire.Data, binary.AppendVarint(nil, unreported)) // ctx ends with the connection
			unreported, reported = 0, time.Now()
		}
		defer report()
		return relay.Pull(ctx, pull, func(chunks io.Reader) error {
			return s.store.Receive(ctx, pull.Gaps, chunks, func(n int64) {
				if unreported += n; time.Since(reported) > 200*time.Millisecond {
					report()
				}
			})
		})
	})
}

func (s *server) serveRelay(request node.RelayListener) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := request.IP + string(request.Cert)
	if s.relays[key] == nil {
		if err := s.store.KeepPacked(); err != nil {
			return "", err
		}
		listener, err := relay.Listen(request, s.store.Chunk)
		if err != nil {
			return "", err
		}
		s.relays[key] = listener
	}
	return s.relays[key].Addr().String(), nil
}

func (s *server) relaysAt(address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(s.relays)), func(l net.Listener) bool { return l.Addr().String() == address })
}

func (s *server) handleOwnership(mux node.Mux) {
	host := undo.New(s.root, s.ledger, s.store)
	task(mux, node.OpLock, func(ctx context.Context, _ *wire.Conn, request node.LockRequest) error {
		return s.takeLock(ctx, request)
	})
	task(mux, node.OpClaim, func(ctx context.Context, _ *wire.Conn, claim node.Claim) error { return host.Claim(ctx, claim) })
	task(mux, node.OpStopPods, func(ctx context.Context, _ *wire.Conn, _ node.None) error { return host.StopPods(ctx) })
	task(mux, node.OpRelease, func(ctx context.Context, _ *wire.Conn, release node.Release) error {
		if _, err := s.jobs.Await(ctx); err != nil {
			return err
		}
		return host.Release(ctx, release)
	})
}
