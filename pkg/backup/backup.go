// Package backup reads and writes the file that holds a cluster's state, authorities and etcd data.
//
// The file is a zstd-compressed tar of backup.json and etcd.db, optionally inside age's passphrase encryption.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"slipway/pkg/state"
	"slipway/pkg/tree"
)

const (
	version = 1

	headName     = "backup.json"
	snapshotName = "etcd.db"
	ageMagic     = "age-encryption.org/"

	headLimit     = 64 << 20
	snapshotLimit = 64 << 30
)

// Backup is what the file holds beside the snapshot's bytes.
type Backup struct {
	State    *state.State
	Snapshot state.Snapshot
}

type head struct {
	Version  int             `json:"version"`
	Snapshot state.Snapshot  `json:"snapshot"`
	State    json.RawMessage `json:"state"`
}

// Write writes a backup whose snapshot is the file at snapshotPath. An empty passphrase means no encryption.
func Write(w io.Writer, b Backup, snapshotPath, passphrase string) (err error) {
	if passphrase != "" {
		recipient, err := age.NewScryptRecipient(passphrase)
		if err != nil {
			return err
		}
		recipient.SetWorkFactor(workFactor)
		sealed, err := age.Encrypt(w, recipient)
		if err != nil {
			return err
		}
		return errors.Join(Write(sealed, b, snapshotPath, ""), sealed.Close())
	}
	encoded, err := b.State.WithoutLogins().Encode()
	if err != nil {
		return err
	}
	first, err := json.Marshal(head{version, b.Snapshot, encoded})
	if err != nil {
		return err
	}
	snapshot, err := os.Open(snapshotPath)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	info, err := snapshot.Stat()
	if err != nil {
		return err
	}
	packed, err := zstd.NewWriter(w)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(packed)
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: b.Snapshot.Taken}); err != nil {
			return err
		}
		_, err := io.Copy(archive, content)
		return err
	}
	return errors.Join(add(headName, int64(len(first)), bytes.NewReader(first)), add(snapshotName, info.Size(), snapshot), archive.Close(), packed.Close())
}

// workFactor makes scrypt use 128 MiB, which keeps the process within its memory.
const workFactor = 17

// Read checks a whole backup, and copies its snapshot to snapshot. Passphrase is called only for an encrypted one.
func Read(r io.Reader, snapshot io.Writer, passphrase func() (string, error)) (*Backup, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if start, _ := buffered.Peek(len(ageMagic)); string(start) == ageMagic {
		secret, err := passphrase()
		if err != nil {
			return nil, err
		}
		identity, err := age.NewScryptIdentity(secret)
		if err == nil {
			r, err = age.Decrypt(buffered, identity)
		}
		if err != nil {
			return nil, fmt.Errorf("the passphrase is wrong, or the backup is damaged: %w", err)
		}
	}
	b, err := read(r, snapshot)
	if err != nil && !errors.Is(err, state.ErrNewer) {
		return nil, fmt.Errorf("it is damaged, or not a backup: %w", err)
	}
	return b, err
}

func read(r io.Reader, snapshot io.Writer) (*Backup, error) {
	unpacked, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		return nil, err
	}
	defer unpacked.Close()
	archive := tar.NewReader(unpacked)
	next := func(name string, limit int64) error {
		header, err := archive.Next()
		if err == nil && (header.Name != name || header.Size > limit) {
			err = fmt.Errorf("it has %s of %d bytes where %s should be", header.Name, header.Size, name)
		}
		return err
	}
	var first head
	if err := next(headName, headLimit); err != nil {
		return nil, err
	}
	if err := json.NewDecoder(archive).Decode(&first); err != nil {
		return nil, err
	}
	if first.Version > version {
		return nil, state.ErrNewer
	}
	if err := next(snapshotName, snapshotLimit); err != nil {
		return nil, err
	}
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(hash, snapshot), archive); err != nil {
		return nil, err
	}
	if tree.Digest(hex.EncodeToString(hash.Sum(nil))) != first.Snapshot.Digest {
		return nil, errors.New("the etcd snapshot does not have its digest")
	}
	// The checksum that covers the state is at the very end.
	if _, err := io.Copy(io.Discard, io.LimitReader(unpacked, headLimit)); err != nil {
		return nil, err
	}
	decoded, err := state.Decode(first.State)
	return &Backup{decoded, first.Snapshot}, err
}
