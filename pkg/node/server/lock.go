package server

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"syscall"
	"time"

	"slipway/pkg/node"
	"slipway/pkg/node/disk"
	"slipway/pkg/node/process"
)

// lockPatience covers the exit of a helper whose operator has only just gone.
const lockPatience = farewell + 500*time.Millisecond

// lockRecord is the content of the lock's file.
type lockRecord struct {
	node.LockRequest
	PID int `json:"pid"`
}

func (s *server) hostLock() disk.Lock { return disk.Lock{Path: s.root.Run("lock")} }

func (s *server) lockHolder() (record lockRecord, held bool) {
	if !s.hostLock().Held() {
		return record, false
	}
	data, err := os.ReadFile(s.hostLock().Path)
	if err != nil || json.Unmarshal(data, &record) != nil {
		record.Name = "another operation"
	}
	return record, true
}

func (s *server) takeLock(ctx context.Context, request node.LockRequest) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock != nil {
		return nil
	}
	holder, held := s.lockHolder()
	patience := lockPatience
	if held && holder.Token == request.Token { // the same operator's earlier helper, on a stalled connection
		_ = syscall.Kill(holder.PID, syscall.SIGTERM)
		patience = operatorSilence
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if process.Await(ctx, func() bool { s.lock, err = s.hostLock().Try(); return s.lock != nil || err != nil }) != nil {
		if latest, held := s.lockHolder(); held {
			holder = latest
		}
		return &node.LockedError{Holder: holder.Holder}
	}
	if err != nil {
		return err
	}
	return errors.Join(s.lock.Truncate(0), json.NewEncoder(s.lock).Encode(lockRecord{request, os.Getpid()}))
}
