package etcd

import (
	"context"
	"fmt"
	"io"

	"github.com/google/renameio/v2"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// revisionBump puts a restored etcd ahead of every revision that a client may have seen, so that
// no cache keeps objects that the restore took away. It is the figure that etcd's manual suggests.
const revisionBump = 1_000_000_000

// SaveSnapshot writes all of etcd's data to a private file, checks it, and returns its revision.
func (c *Client) SaveSnapshot(ctx context.Context, path string) (int64, error) {
	if err := c.AwaitHealthy(ctx); err != nil {
		return 0, err
	}
	stream, err := c.etcd.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600))
	if err != nil {
		return 0, err
	}
	defer file.Cleanup() //nolint:errcheck // only a temporary file can be left
	if _, err := io.Copy(file, stream); err != nil {
		return 0, err
	}
	status, err := snapshot.NewV3(zap.NewNop()).Status(file.Name())
	if err != nil {
		return 0, fmt.Errorf("the etcd snapshot is damaged: %w", err)
	}
	return status.Revision, file.CloseAtomicallyReplace()
}

// Restore makes, in the new folder dir, the data of one member of a cluster that starts from a snapshot.
// Clusters with different tokens never mistake each other's members for their own.
func Restore(snapshotPath, dir string, member Member, initialCluster, token string) error {
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: snapshotPath, OutputDataDir: dir,
		Name: member.Name, PeerURLs: []string{member.PeerURL},
		InitialCluster: initialCluster, InitialClusterToken: token,
		RevisionBump: revisionBump, MarkCompacted: true,
	})
}
