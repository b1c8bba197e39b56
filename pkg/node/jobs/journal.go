// Package jobs runs commands once, detached from the connection, and keeps their journal.
package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/epoch"
	"slipway/pkg/node/process"
	"slipway/pkg/recorder"
	"slipway/pkg/tree"
)

const (
	folder      = "jobs"
	startSuffix = ".json"
)

// start is saved durably before a job runs.
type start struct {
	Name    string    `json:"name"`
	Key     string    `json:"key"`
	Attempt string    `json:"attempt"`
	Time    time.Time `json:"time"`
}

// end is appended to the start's file. If it is torn, the job was interrupted.
type end struct {
	ExitCode int       `json:"exitCode"`
	Time     time.Time `json:"time"`
	// Epoch is set for a volatile job.
	Epoch epoch.Epoch `json:"epoch,omitempty"`
}

// slot is the files of one job name.
type slot struct {
	root disk.Root
	id   string
}

func slotOf(root disk.Root, name string) slot { return slot{root, string(tree.Sum([]byte(name)))[:24]} }

func (s slot) path(suffix string) string { return s.root.State(filepath.Join(folder, s.id+suffix)) }
func (s slot) log() string               { return s.path(".log") }
func (s slot) records() string           { return s.path(".records") }
func (s slot) bin() string               { return s.path(".bin") }
func (s slot) socket() string            { return s.root.Run(s.id[:12]) }

// lock is held by the job's runner.
func (s slot) lock() disk.Lock {
	index, _ := strconv.ParseInt(s.id[:15], 16, 64)
	return disk.Lock{Path: s.root.Run("jobs.lock"), Byte: index}
}

func (s slot) finish(e end) error {
	file, err := os.OpenFile(s.path(startSuffix), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if err = json.NewEncoder(file).Encode(e); err == nil && e.Epoch == 0 {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// recorded is what the files say; a job without an end reads as interrupted. The zero entry is no job.
func (s slot) recorded() (entry node.JobEntry, attempt string, err error) {
	var (
		began start
		ended end
	)
	if found, err := disk.Load(s.path(startSuffix), &began); err != nil || !found {
		return entry, "", err
	}
	entry = node.JobEntry{Name: began.Name, Key: began.Key, State: node.Interrupted, Started: began.Time, Log: s.log()}
	if disk.Exists(s.records()) {
		if entry.Records, err = recorder.Read(s.records()); err != nil {
			return entry, "", err
		}
	}
	if found, err := disk.Load(s.path(startSuffix), &began, &ended); err != nil || !found {
		return entry, began.Attempt, nil //nolint:nilerr // no end
	}
	if ended.Epoch != 0 {
		if book, err := epoch.Read(s.root); err != nil || !book.Trusts(ended.Epoch) {
			return entry, began.Attempt, err
		}
	}
	entry.State, entry.ExitCode, entry.Ended = node.Done, ended.ExitCode, ended.Time
	if ended.ExitCode != 0 {
		entry.State = node.Failed
	}
	return entry, began.Attempt, nil
}

// observe looks at the lock on both sides of reading, because the job may start or end meanwhile.
func (s slot) observe() (node.JobEntry, error) {
	alive := s.lock().Held()
	entry, _, err := s.recorded()
	if entry.State == node.Interrupted && (alive || s.lock().Held()) {
		entry.State = node.Running
	}
	return entry, err
}

func slots(root disk.Root) ([]slot, error) {
	files, err := os.ReadDir(root.State(folder))
	var found []slot
	for _, file := range files {
		if id, ok := strings.CutSuffix(file.Name(), startSuffix); ok && len(id) == len(slotOf(root, "").id) {
			found = append(found, slot{root, id})
		}
	}
	return found, disk.IgnoreMissing(err)
}

// Journal lists the jobs in the order in which they started.
func Journal(root disk.Root) ([]node.JobEntry, error) {
	all, err := slots(root)
	var journal []node.JobEntry
	for _, s := range all {
		entry, readErr := s.observe()
		if err = errors.Join(err, readErr); entry.State != "" {
			journal = append(journal, entry)
		}
	}
	slices.SortFunc(journal, func(a, b node.JobEntry) int { return a.Started.Compare(b.Started) })
	return journal, err
}

// Forget removes the jobs whose names start with prefix, once they have ended.
func Forget(ctx context.Context, root disk.Root, prefix string) error {
	journal, err := Journal(root)
	if err != nil {
		return err
	}
	for _, entry := range journal {
		if !strings.HasPrefix(entry.Name, prefix) {
			continue
		}
		s := slotOf(root, entry.Name)
		if err := process.Await(ctx, func() bool { return !s.lock().Held() }); err != nil {
			return err
		}
		for _, path := range []string{s.log(), s.records(), s.bin(), s.path(startSuffix)} {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	// A job that came back after a power cut would be taken for done.
	return disk.IgnoreMissing(disk.SyncFolder(root.State(folder)))
}
