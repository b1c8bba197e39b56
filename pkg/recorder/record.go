// Package recorder notes which Kubernetes objects an application's commands write, by standing
// between them and the API server. It is linked into the helper, so it uses no Kubernetes library.
package recorder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// journalName carries the version of the format: one Record to a line.
const journalName = "records.v1.jsonl"

// Verb is what happened to an object.
type Verb string

// Changed is any accepted write to an object that existed, even one that left it as it was.
const (
	Created Verb = "created"
	Changed Verb = "changed"
	Deleted Verb = "deleted"
)

// Record is one successful write. Group is empty for the core group, and Namespace for an object
// that belongs to the whole cluster.
type Record struct {
	Verb      Verb   `json:"verb"`
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Read returns, in order, what every Recorder started on dir has noted.
func Read(dir string) ([]Record, error) {
	path := filepath.Join(dir, journalName)
	text, err := wholeLines(path)
	if err != nil {
		return nil, err
	}
	var records []Record
	for line := range bytes.Lines(text) {
		var record Record
		if err := json.Unmarshal(line, &record); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, len(records)+1, err)
		}
		records = append(records, record)
	}
	return records, nil
}

// wholeLines leaves out a last line that a power cut has torn.
func wholeLines(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return text[:bytes.LastIndexByte(text, '\n')+1], err
}

func openJournal(dir string) (*os.File, error) {
	path := filepath.Join(dir, journalName)
	whole, err := wholeLines(path)
	if err != nil {
		return nil, err
	}
	if err := os.Truncate(path, int64(len(whole))); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	// Synchronous, because an object that outlives its record could never be uninstalled.
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_SYNC, 0o600)
}
