package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"slipway/pkg/backup"
	"slipway/pkg/clusterfile"
	"slipway/pkg/state"
	"slipway/pkg/tree"
)

// Backup writes the cluster to a private file, and reads it back before that replaces an older one.
func (s *Session) Backup(ctx context.Context, path, passphrase string) error {
	master, config, _, err := s.servingMaster(ctx)
	if err != nil {
		return err
	}
	if config.ExternalEtcd() != nil {
		return errors.New("this cluster's data is in an external etcd: back that up with its own tools")
	}
	client, err := s.Fleet.Etcd(s.State.Secrets.Authorities, s.Patience, master)
	if err != nil {
		return err
	}
	defer client.Close()
	snapshotPath := s.local.Snapshot("backup")
	defer os.Remove(snapshotPath)
	if err := s.local.Make(); err != nil {
		return err
	}
	if _, err := client.SaveSnapshot(ctx, snapshotPath); err != nil {
		return err
	}
	content := backup.Backup{State: s.State, Snapshot: state.Snapshot{Taken: time.Now()}}
	if content.Snapshot.Digest, err = tree.SumFile(snapshotPath); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // only a temporary file can be left
	if err := backup.Write(file, content, snapshotPath, passphrase); err != nil {
		return err
	}
	if _, err := backup.Read(io.NewSectionReader(file, 0, math.MaxInt64), io.Discard, func() (string, error) { return passphrase, nil }); err != nil {
		return fmt.Errorf("checking %s: %w", path, err)
	}
	return file.CloseAtomicallyReplace()
}

// Restore makes a draft start the cluster again from a backup, whose snapshot is the file at
// snapshotPath. Its hosts are those given, or else the cluster's, or else the backup's.
func (s *Session) Restore(d *Draft, b *backup.Backup, snapshotPath string, on *clusterfile.Cluster) error {
	if d.state.UID != b.State.UID {
		if d.Exists() && len(on.Hosts) == 0 {
			return fmt.Errorf("the backup is of another cluster than the %s that exists: reset that first", s.Name)
		}
		d.state, d.added = b.State, b.State.Added
		d.state.Hosts, d.state.Checkpoint, d.state.Seed = nil, nil, nil
		d.Spec = &clusterfile.Cluster{Hosts: b.State.Spec.Hosts, SSH: s.savedLogin(b.State.Spec.SSH)}
	}
	if len(on.Hosts) > 0 {
		d.Spec.Hosts, d.Spec.SSH, d.added.Hosts = on.Hosts, s.Login.Over(on.SSH).Over(d.Spec.SSH), nil
		if on.Name == "" {
			// They came from flags, and no Clusterfile owns them.
			for _, host := range on.Hosts {
				d.added.Hosts = append(d.added.Hosts, host.Address)
			}
		}
	}
	d.added.Images = slices.Clone(b.State.Added.Images)
	d.rewind(state.Checkpoint{Snapshot: b.Snapshot, Spec: b.State.Spec, Images: b.State.Images})
	if on.Name != "" {
		d.Spec.NodeAddress = on.NodeAddress
	}
	if s.Holder == "" {
		return nil
	}
	if err := s.local.Make(); err != nil {
		return err
	}
	_, err := s.local.KeepSnapshot(snapshotPath)
	return err
}
