package assemble

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"slipway/pkg/tree"
)

// CacheKind is the kind of home.Dir.Cache that holds fetched components and layers.
const CacheKind = "assemble"

// cached returns the folder that fill makes for key, and fill's record of it. The record is
// written last, so a folder without one is the remains of an interrupted run.
func cached[Key, Record any](ctx context.Context, cache string, key Key, fill func(dir string) (Record, error)) (string, Record, error) {
	var record Record
	name, err := digestOf(key)
	if err != nil {
		return "", record, err
	}
	dir := filepath.Join(cache, string(name))
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", record, err
	}
	guard := flock.New(dir + ".lock")
	if _, err := guard.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", record, err
	}
	defer func() { _ = guard.Unlock() }()

	recordFile := filepath.Join(dir, ".record.json")
	if data, err := os.ReadFile(recordFile); err == nil {
		return dir, record, json.Unmarshal(data, &record)
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return "", record, err
	}
	if record, err = fill(dir); err != nil {
		return "", record, errors.Join(err, os.RemoveAll(dir))
	}
	data, err := json.Marshal(record)
	if err != nil {
		return "", record, err
	}
	return dir, record, renameio.WriteFile(recordFile, data, 0o644)
}

func digestOf[T any](value T) (tree.Digest, error) {
	data, err := json.Marshal(struct {
		Format int
		Value  T
	}{format, value})
	return tree.Sum(data), err
}
